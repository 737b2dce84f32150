package ir

import (
	"errors"
	"fmt"
	"slices"

	"hipdnn/internal/base/num"
	"hipdnn/tensor"
	"hipdnn/tensor/index"
)

// Verify checks the rules that hold after every pass, and names the first node that breaks one.
func (m *Module) Verify() error {
	written := map[*Buffer]bool{}
	for i, b := range m.Buffers {
		written[b] = b.Role != Output && b.Role != Temp
		if !validShape(b.Type, b.Dims) || len(b.Strides) != len(b.Dims) || !num.IsPow2(b.Alignment) {
			return fmt.Errorf("@%d needs a type, positive dims, a stride for each, and a power of two as alignment", i)
		}
	}
	for _, f := range m.Funcs {
		if err := f.verify(written); err != nil {
			return fmt.Errorf("func %q: %w", f.Name, err)
		}
	}
	for i, b := range m.Buffers {
		if !written[b] {
			return fmt.Errorf("@%d is never stored", i)
		}
	}
	return nil
}

// verify also marks the buffers that f stores.
func (f *Func) verify(written map[*Buffer]bool) error {
	defined, stored := make(map[*Node]bool, len(f.Nodes)), map[*Buffer]bool{}
	for i, n := range f.Nodes {
		err := n.verify()
		var buffer *Buffer
		if n.Buffer != nil {
			buffer = n.Buffer.Root()
		}
		switch ready, declared := written[buffer]; {
		case err != nil:
		case slices.ContainsFunc(n.Args, func(a *Node) bool { return !defined[a] || a.Op == OpStore }):
			err = errors.New("an argument is no earlier value")
		case !f.continuesSubkernels(i):
			err = errors.New("subkernels must count up from 0, and share no value")
		case n.Buffer != nil && !declared:
			err = errors.New("the buffer is not in the module")
		case n.Op == OpLoad && !ready && (!stored[buffer] || !buffer.IsStoredInSteps()):
			err = errors.New("no earlier function stores the buffer")
		case n.Op == OpStore && (ready && !f.IsVariant || stored[buffer]) && !n.mayStoreAgain():
			err = errors.New("the buffer is an input, or stored twice")
		}
		if err != nil {
			return fmt.Errorf("%%%d = %v %s: %w", i, n.Op, Shape(n.Type, n.Dims), err)
		}
		defined[n] = true
		if n.Op == OpStore {
			stored[buffer] = true
		}
	}
	for b := range stored {
		written[b] = true
	}
	return nil
}

// mayStoreAgain reports whether a store writes one part of a buffer that takes several, or adds to a temporary.
func (n *Node) mayStoreAgain() bool {
	return len(n.Map) > 0 &&
		(n.Buffer.Role == Output || n.Buffer.IsStoredInSteps() || n.Buffer.Role == Temp && n.Combine == OpAdd)
}

func validShape(t tensor.Type, dims []index.Dim) bool {
	return t.Valid() && !slices.ContainsFunc(dims, func(n index.Dim) bool { return n.Most() < 1 })
}

// computable reports whether arithmetic is done in t. Narrower types only hold values.
func computable(t tensor.Type) bool {
	return t == tensor.I32 || t == tensor.I64 || t == tensor.F32 || t == tensor.F64
}

func (n *Node) verify() error {
	switch {
	case !validShape(n.Type, n.Dims):
		return errors.New("needs a type and positive dims")
	case len(n.Args) < n.Op.Arity(),
		len(n.Args) > n.Op.Arity() && !slices.Contains([]Op{OpView, OpStore, OpContract}, n.Op):
		return fmt.Errorf("takes %d arguments, not %d", opTable[n.Op].arity, len(n.Args))
	case n.Op.IsElementwise():
		return n.verifyElementwise()
	}
	switch n.Op {
	case OpLoad, OpStore:
		return n.verifyAccess()
	case OpSort, OpMerge:
		return n.verifySort()
	case OpIndex:
		if n.Type != tensor.I32 || len(n.Map) != 1 {
			return errors.New("must be i32, with one index in its map")
		}
		return n.verifyMap()
	case OpView:
		if n.Args[0].Type != n.Type || len(n.Map) != len(n.Args[0].Dims) {
			return errors.New("needs its argument's type, and an index for each of its axes")
		}
		return n.verifyMap()
	case OpReduce, OpContract:
		return n.verifyReduction()
	case OpScores, OpScoreMatMul, OpAttention, OpRowMax, OpRowSum, OpScoreSum:
		return n.verifyAttention()
	case OpDeltaRule:
		return n.verifyDeltaRule()
	case OpChunkedDeltaRule:
		return n.verifyChunkedDeltaRule()
	case OpUnitLowerInverse:
		return n.verifyUnitLowerInverse()
	case OpFinalState, OpCheckpoints:
		return n.verifyStates()
	case OpShuffleXor:
		return errors.New("is only for kernel IR")
	}
	return nil
}

func (n *Node) verifyAccess() error {
	switch b := n.Buffer; {
	case n.Op == OpStore && (n.Args[0].Type != n.Type || !slices.Equal(n.Args[0].Dims, n.Dims)):
		return errors.New("needs an argument of the same shape")
	case n.Combine != 0 && (n.Op != OpStore || n.Combine != OpAdd || n.Type != tensor.F32 || len(n.Map) != 1):
		return errors.New("only a store of f32 through a map can combine, and only by add")
	case b != nil && len(n.Map) == 1 && (b.Type == n.Type || b.Type.Bits() < 8 && n.Type == tensor.U8):
		return n.verifyMap()
	case b == nil || b.Type != n.Type || !slices.Equal(b.Dims, n.Dims) || len(n.Map) > 0:
		return errors.New("needs a buffer of the same shape")
	case b.Type.Bits() < 8 && (n.Op == OpStore || b.Role == Temp):
		return errors.New("packed elements are stored as whole bytes, through a map")
	}
	return nil
}

func (n *Node) verifySort() error {
	x := n.Args[0]
	switch {
	case n.Type != tensor.I64 || x.Type != n.Type || len(n.Dims) < 2 || len(x.Dims) < 2:
		return errors.New("takes and gives rows of i64")
	case n.Op == OpSort && !slices.Equal(n.Dims[:len(n.Dims)-1], x.Dims[:len(x.Dims)-1]):
		return errors.New("needs its argument's dims, but for the last")
	case n.Op == OpMerge && (n.Dims[0] != x.Dims[0] || !num.IsPow2(n.Run)):
		return errors.New("needs its argument's rows, and runs whose length is a power of two")
	case n.Op == OpMerge && x.Op != OpSort && x.Op != OpMerge && x.Op != OpLoad:
		return errors.New("takes a sort, a merge or a load")
	}
	return nil
}

func (n *Node) isTable() bool {
	return n != nil && n.Type == tensor.I32 && (n.Op == OpLoad || n.Op == OpConst || n.Op == OpMaterialise)
}

func (n *Node) verifyElementwise() error {
	class, operand := opTable[n.Op].class, n.Args[len(n.Args)-1].Type
	for i, a := range n.Args {
		want := operand
		if n.Op == OpSelect && i == 0 {
			want = tensor.Bool
		}
		if a.Type != want || !slices.Equal(a.Dims, n.Dims) {
			return fmt.Errorf("argument %d is %s, not %s", i, Shape(a.Type, a.Dims), Shape(want, n.Dims))
		}
	}
	switch {
	case n.Op == OpBitcast && n.Type.Size() != operand.Size():
		return errors.New("needs types of one size")
	case n.Op != OpCast && n.Op != OpBitcast && n.Type != n.Op.ResultType(operand):
		return fmt.Errorf("gives %v", n.Op.ResultType(operand))
	case class == logical && operand != tensor.Bool,
		class == bitwise && operand.IsFloat(),
		class == floating && !operand.IsFloat(),
		class != logical && class != anyType && !computable(operand):
		return fmt.Errorf("is not defined for %v", operand)
	case n.Op == OpMaterialise && len(n.Axes) > 0 && (len(n.Axes) > 1 || n.Axes[0] < 0 || n.Axes[0] >= len(n.Dims)):
		return errors.New("takes at most one of its axes")
	case n.IsConcat() && (len(n.Axes) > 1 || n.Axes[0] < 0 || n.Axes[0] >= len(n.Dims) || !n.Storage.Valid()):
		return errors.New("a concatenation needs one of its axes, and a storage type")
	case n.Op == OpMayRound && !n.Storage.IsFloat():
		return errors.New("needs a floating-point storage type")
	}
	return nil
}

func (n *Node) verifyMap() (err error) {
	exprs, coords := slices.Clone(n.Map), Coords(n.Dims)
	for _, b := range n.Valid {
		exprs = append(exprs, b.Expr)
		if b.Size.Most() < 1 {
			return errors.New("a bound is not positive")
		}
	}
	for _, e := range exprs {
		e.Vars(func(v index.Expr) {
			if !slices.Contains(coords, v) {
				err = fmt.Errorf("%v is not one of its coordinates", v)
			}
		})
		e.Tables(func(name string) {
			if !n.Table(name).isTable() {
				err = fmt.Errorf("%s is not an argument that is an i32 value in memory", name)
			}
		})
	}
	return err
}

func (n *Node) verifyReduction() error {
	a, b := n.Args[0], n.Args[n.Op.Arity()-1]
	isMisshapen := func(scale *Node) bool {
		return scale.Type != n.Type || !slices.Equal(scale.Dims, a.Dims) && !slices.Equal(scale.Dims, b.Dims)
	}
	switch {
	case !computable(n.Type):
		return fmt.Errorf("is not defined for %v", n.Type)
	case len(n.BlockScales()) > 0 && (n.Run < 1 || len(n.Axes) != 1),
		slices.ContainsFunc(n.BlockScales(), isMisshapen):
		return errors.New("block scales need a run, one summed axis, the result's type and an operand's dims")
	case n.Op == OpReduce && (a.Type != n.Type || !slices.Contains([]Op{OpAdd, OpMul, OpMin, OpMax}, n.Combine)):
		return errors.New("needs its argument's type, and add, mul, min or max to combine with")
	case n.Tile != nil && (n.Op != OpContract || !num.IsPow2(n.Tile[0]) || !num.IsPow2(n.Tile[1])):
		return errors.New("only a contraction has a tile, whose sides are powers of two")
	case a.Type != b.Type && max(a.Type.Size(), b.Type.Size()) > 1 || len(a.Dims) != len(b.Dims):
		return errors.New("needs arguments of one rank, and of one type unless they have 8 bits")
	}
	for axis, size := range a.Dims {
		if other := b.Dims[axis]; size != other &&
			(size != index.One && other != index.One || slices.Contains(n.Axes, axis)) {
			return fmt.Errorf("axis %d has lengths %v and %v", axis, size, other)
		}
	}
	for i, axis := range n.Axes {
		if axis < 0 || axis >= len(a.Dims) || i > 0 && axis <= n.Axes[i-1] {
			return fmt.Errorf("axes %v must ascend within rank %d", n.Axes, len(a.Dims))
		}
	}
	if kept := index.Product(num.Pick(n.Loops(), n.Kept())); !kept.Equal(n.Elements()) {
		return fmt.Errorf("%v elements remain, not %v", kept, n.Elements())
	}
	return nil
}
