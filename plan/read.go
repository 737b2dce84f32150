package plan

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"hipdnn/internal/base/flatbuf"
	"hipdnn/internal/base/targetid"
	"hipdnn/tensor"
	"hipdnn/tensor/dim"
)

// Unmarshal reads and checks a file. The result shares data's memory.
func Unmarshal(data []byte) (*File, error) {
	if !Is(data) {
		const shownBytes = 16
		return nil, fmt.Errorf("%w: it starts with %q, not with a plan's identifier",
			ErrFormat, data[:min(len(data), shownBytes)])
	}
	found, holds := summarize(data)
	buffer, constants, intact := splitChecked(data)
	if !intact {
		return nil, fmt.Errorf("%w: it is truncated or altered, as its checksum shows; %s; copy or compile it again",
			ErrFormat, holds)
	}
	if found < 1 || found > version {
		return nil, fmt.Errorf("%w: it has format version %d, and this program reads versions 1 to %d; %s; "+
			"use a newer hipdnn, or compile it again", ErrFormat, found, version, holds)
	}
	f := &File{}
	err := flatbuf.Read(buffer, func(root flatbuf.Table) {
		graphs := flatbuf.Tables(root, fileGraphs, readBlock)
		f.Plans = flatbuf.Tables(root, filePlans, func(t flatbuf.Table) *Plan { return readPlan(t, constants, graphs) })
		f.Graph = root.Bytes(fileGraph)
		f.EarlierMeanings = root.Bool(fileEarlierMeanings)
	})
	if found < 4 {
		f.migrateToVersion4()
	}
	if err == nil && len(f.Plans) == 0 {
		err = errors.New("it holds no plan")
	}
	for _, p := range f.Plans {
		err = errors.Join(err, p.Check())
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrFormat, err)
	}
	return f, nil
}

// summarize returns a file's version and says what it holds. That is worth telling even if the rest is damaged.
func summarize(data []byte) (found int, holds string) {
	const shownArchs = 20
	var archs []string
	_ = flatbuf.Read(data, func(root flatbuf.Table) {
		found = root.Int(fileVersion)
		flatbuf.Tables(root, filePlans, func(t flatbuf.Table) bool {
			archs = append(archs, fmt.Sprintf("%.40q", t.String(planArch)))
			return true
		})
	})
	return found, fmt.Sprintf("its %d bytes name code for %v", len(data), archs[:min(len(archs), shownArchs)])
}

// splitChecked cuts a file into its buffer and the blocks of constants that follow, and tests their checksums.
func splitChecked(data []byte) (buffer []byte, constants blocks, intact bool) {
	end := max(len(data)-sha256.Size, 0)
	buffer, intact = data[:end], true
	err := flatbuf.Read(buffer, func(root flatbuf.Table) {
		tables := flatbuf.Tables(root, fileConstants, func(t flatbuf.Table) flatbuf.Table { return t })
		for _, t := range slices.Backward(tables) {
			block := t.Bytes(constantsData) // where version 2 has it
			if size := t.Int(constantsSize); size != 0 {
				buffer, block = buffer[:len(buffer)-size], buffer[len(buffer)-size:]
				intact = intact && crc(block) == t.Int(constantsCRC)
			}
			constants = append(constants, block)
		}
	})
	slices.Reverse(constants)
	sum := sha256.Sum256(buffer)
	return buffer, constants, intact && err == nil && bytes.Equal(sum[:], data[end:])
}

// migrateToVersion4 writes down what earlier versions took for granted.
func (f *File) migrateToVersion4() {
	f.EarlierMeanings = true
	for _, p := range f.Plans {
		p.FlushesHalves = targetid.Processor(strings.TrimPrefix(p.Arch, "host:")) == "gfx90a"
		for i := range p.Tensors {
			p.Tensors[i].Confined = p.Tensors[i].Ragged != ""
		}
	}
}

func readBlock(t flatbuf.Table) []byte { return t.Bytes(blockData) }

func readPlan(t flatbuf.Table, constants, graphs blocks) *Plan {
	return &Plan{
		Arch:           t.String(planArch),
		Name:           t.String(planName),
		Tensors:        flatbuf.Tables(t, planTensors, readTensor),
		WorkspaceBytes: t.Int(planWorkspaceBytes),
		Launches:       flatbuf.Tables(t, planLaunches, readLaunch),
		Code:           t.Bytes(planCode),
		Constants:      constants.at(t.Int(planConstants)),
		MoreCode:       flatbuf.Tables(t, planMoreCode, readBlock),
		Weights:        flatbuf.Tables(t, planWeights, readWeight),
		Graph:          graphs.at(t.Int(planGraph)),
		TF32:           t.Bool(planTF32),
		Atomics:        t.Bool(planAtomics),
		FlushesHalves:  t.Bool(planFlushesHalves),
		RoundsHalves:   t.Bool(planRoundsHalves),
		RoundsStates:   t.Bool(planRoundsStates),
		ShortensSums:   t.Bool(planShortensSums),
		IndexChecks:    flatbuf.Tables(t, planIndexChecks, readIndexCheck),
		Taps:           flatbuf.Tables(t, planTaps, readTap),
		FixedInputs:    t.Strings(planFixedInputs),
		Dims:           flatbuf.Tables(t, planDims, readDim),
		Steps:          flatbuf.Tables(t, planSteps, readStep),
		Formulas:       t.Ints(planFormulas),
	}
}

func readDim(t flatbuf.Table) dim.Range {
	return dim.Range{Name: t.String(dimName), Min: t.Int(dimMin), Max: t.Int(dimMax), Multiple: t.Int(dimMultiple)}
}

func readStep(t flatbuf.Table) Step {
	return Step{Op: Op(t.Int(stepOp)), A: t.Int(stepA), B: t.Int(stepB)}
}

func readTensor(t flatbuf.Table) Tensor {
	x := Tensor{
		Desc: tensor.Desc{
			UID:       int64(t.Int(tensorUID)),
			Name:      t.String(tensorName),
			Type:      tensor.Type(t.Int(tensorType)),
			Dims:      t.Ints(tensorDims),
			Strides:   t.Ints(tensorStrides),
			Alignment: t.Int(tensorAlignment),
		},
		Output:           t.Bool(tensorOutput),
		ByValue:          t.Bool(tensorByValue),
		Ragged:           t.String(tensorRagged),
		RaggedMultiplier: t.Int(tensorRaggedMultiplier),
		Overwrites:       t.Ints(tensorOverwrites),
		RaggedLengths:    t.Strings(tensorRaggedLengths),
		Confined:         t.Bool(tensorConfined),
		Replaces:         t.String(tensorReplaces),
		Partial:          t.Bool(tensorPartial),
	}
	if t.Has(tensorDefault) {
		x.Default = new(tensor.F64.Decode(t.Bytes(tensorDefault)))
	}
	return x
}

func readLaunch(t flatbuf.Table) Launch {
	return Launch{
		Kernel:      t.String(launchKernel),
		Blocks:      t.Int(launchBlocks),
		Threads:     t.Int(launchThreads),
		SharedBytes: t.Int(launchSharedBytes),
		Args:        flatbuf.Tables(t, launchArgs, readArg),
		BytesMoved:  t.Int(launchBytesMoved),
		FLOPs:       t.Int(launchFLOPs),
		Module:      t.Int(launchModule),
		Copy:        t.Bool(launchCopy),
		Dependent:   t.Bool(launchDependent),
	}
}

func readArg(t flatbuf.Table) Arg {
	a := Arg{Tensor: t.Int(argTensor), Offset: t.Int(argOffset), Rows: t.Bool(argRows)}
	if t.Has(argDims) {
		a.TensorMap = &tensor.TMADescriptor{
			Dims: t.Ints(argDims), Strides: t.Ints(argStrides), Box: t.Ints(argBox),
			Lower: t.Ints(argLower), Upper: t.Ints(argUpper), Steps: t.Ints(argSteps),
		}
	}
	return a
}

func readWeight(t flatbuf.Table) Weight {
	return Weight{UID: int64(t.Int(weightUID)), Offset: t.Int(weightOffset)}
}

func readIndexCheck(t flatbuf.Table) IndexCheck {
	return IndexCheck{
		Node: t.String(checkNode), Length: t.Int(checkLength), Offset: t.Int(checkOffset),
		IsStart: t.Bool(checkIsStart),
	}
}

func readTap(t flatbuf.Table) Tap {
	return Tap{
		Desc: tensor.Desc{
			UID:     int64(t.Int(tapUID)),
			Type:    tensor.Type(t.Int(tapType)),
			Dims:    t.Ints(tapDims),
			Strides: t.Ints(tapStrides),
		},
		Launch:    t.Int(tapLaunch),
		Tensor:    t.Int(tapTensor),
		Offset:    t.Int(tapOffset),
		Exclusive: t.Bool(tapExclusive),
	}
}
