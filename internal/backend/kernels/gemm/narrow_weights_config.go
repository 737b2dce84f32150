package gemm

import (
	"hipdnn/internal/backend/tile"
	"hipdnn/internal/base/num"
	"hipdnn/ir/layout"
	"hipdnn/ir/tunable"
)

// This file chooses the tiles, steps and stages of [specialized.convertingMainloop]. A consumer waits for a stage,
// reads it and converts it in one chain, whose latency only the products of one step can hide. So steps are as long as
// will fit. The stages are four where they can be, since a remainder by another number lengthens that chain.

const convertingStages, fewestConvertingStages = 4, 3

// convertingOptions lists the tile configs, without those that a shorter one covers in as many tiles.
func (p Problem) convertingOptions(t traits) (all []tunable.Option) {
	const fewestRows = 32
	step := widthStep
	if !p.space.Size(modeM).IsConst() { // finer tiles would fit only one size
		step *= 2
	}
	for rows := fewestRows; rows*t.gemms <= mostTileSide; rows += step {
		if rows > fewestRows && num.CeilDiv(p.M(), rows) == num.CeilDiv(p.M(), rows-step) {
			continue
		}
		for consumers := usualConsumers; consumers <= p.mostConvertingConsumers(rows, t); consumers++ {
			all = append(all, tunable.Option{
				M: rows, N: t.gemms * consumers * p.wgmmaRows(), K: p.wgmmaK(), Stages: convertingStages,
				Waves: consumers * p.chip.WarpGroupWaves, Specialization: tunable.Cooperative,
			})
		}
	}
	return all
}

// mostConvertingConsumers allows a third one to a lone GEMM of a fixed size, if that leaves registers for long steps.
func (p Problem) mostConvertingConsumers(rows int, t traits) int {
	const three = usualConsumers + 1
	isLone := t.gemms == 1 && !t.isSubkernel
	if isLone && p.space.Size(modeM).IsConst() && p.hasRegistersFor(rows, 2*p.wgmmaK(), three, t) {
		return three
	}
	return usualConsumers
}

// hasRegistersFor reports whether each of so many consumers can hold its accumulators and a step's converted weights.
func (p Problem) hasRegistersFor(rows, tileK, consumers int, t traits) bool {
	const registersOfTwo, registersOfThree, registerBytes = 160, 112, 4
	bytesInARow := rows*p.atom.Accumulator.Size() + tileK*p.atom.TypeB.Size()
	registers := t.gemms * p.wgmmaRows() * bytesInARow / (registerBytes * p.chip.WarpGroupWaves * p.chip.WaveSize)
	if consumers > usualConsumers {
		return registers <= registersOfThree
	}
	return registers <= registersOfTwo
}

// convertingConfig takes from an option only the rows, the consumers and the stages.
func (p Problem) convertingConfig(o tunable.Option, t traits) config {
	consumers := num.Clamp(o.Waves/p.chip.WarpGroupWaves, usualConsumers, p.mostConvertingConsumers(o.M, t))
	c := config{
		tile:  layout.Coord{min(o.M, mostTileSide/t.gemms), consumers * p.wgmmaRows()},
		tileK: p.wgmmaK(), fragmentK: p.atom.K, waves: layout.Coord{p.chip.WarpGroupWaves, 1},
		wgmma: true, transposed: true, convertsWeights: true,
		specialization: tunable.Cooperative, consumers: consumers,
	}
	stagesThatFit := func(tileK int) int {
		codeBytes := t.gemms * num.CeilPow2(c.tile[modeN]) * tileK * p.storedBits() / 8
		return p.roomForStages() / (c.tile[modeM]*p.rowBytes(tile.A, tileK) + codeBytes)
	}
	// The first doubling is worth a stage, and the second is not.
	for _, stages := range []int{fewestConvertingStages, convertingStages} {
		longer := 2 * c.tileK
		fits := stagesThatFit(longer) >= stages && p.hasRegistersFor(c.tile[modeM], longer, consumers, t)
		if !fits || c.tileK >= p.K() {
			break
		}
		c.tileK = longer
	}
	c.stages = min(stagesThatFit(c.tileK), o.Stages, convertingStages)
	return c
}
