package tuning

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	json "github.com/go-json-experiment/json/v1"

	"hipdnn/internal/base/logging"
	"hipdnn/ir/tunable"
)

// Version 1 named problems and options by sentences, which these patterns take apart.
const gemmPattern = `(\w+) x (\w+) in (\w+), (\d+) of (\d+) x (\d+) x (\d+), windows \[(\w+) (\w+)\]`

var (
	gemmTileProblem       = regexp.MustCompile(`^(\d+) times ` + gemmPattern + `(, as TF32)?$`)
	gemmSplitProblem      = regexp.MustCompile(`^parts of ` + gemmPattern + `$`)
	attentionSplitProblem = regexp.MustCompile(`^parts of (attend|chain), (\d+) of (\d+) x (\d+)$`)
	attentionTileProblem  = regexp.MustCompile(`^(attend|chain|scoresum) (\d+) into (\d+) in (\w+), ` +
		`(\d+) of (\d+) x (\d+), heads \[([\d ]*)\], (\d+) bounds, (\d+) nodes$`)

	splitOption    = regexp.MustCompile(`^(\d+) parts$`)
	gemmTileOption = regexp.MustCompile(
		`^(\d+) x (\d+) x (\d+), (\d+) waves, (\d+) stages(?:, (together|in turn))?(, in pairs)?$`)
	attentionTileOption = regexp.MustCompile(
		`^(\d+) x (\d+), (\d+) waves, (\d+) stages, (\d+) slabs, rows in (memory|shared memory|registers)(, groups)?$`)
)

var (
	version1Passes = map[string]string{
		"attend": tunable.Forward, "chain": tunable.Backward, "scoresum": tunable.BiasGradient,
	}
	version1Specializations = map[string]tunable.Specialization{
		"together": tunable.Cooperative, "in turn": tunable.PingPong,
	}
	version1Residences = map[string]tunable.Residence{
		"memory": tunable.InGlobalMemory, "shared memory": tunable.InSharedMemory, "registers": tunable.InRegisters,
	}
)

// convertVersion1 reads {CHIP: {PROBLEM: OPTION}}. It warns of an entry that version 1 could not have written.
func convertVersion1(chips json.RawMessage) (map[string][]entry, error) {
	var old map[string]map[string]string
	if err := json.Unmarshal(chips, &old); err != nil {
		return nil, err
	}
	converted := map[string][]entry{}
	for chip, entries := range old {
		for _, sentence := range slices.Sorted(maps.Keys(entries)) {
			problem, knownProblem := version1Problem(sentence)
			option, knownOption := version1Option(entries[sentence])
			if !knownProblem || !knownOption {
				logging.Warn("tuning", "ignoring the entry %.200q: %.200q", sentence, entries[sentence])
				continue
			}
			converted[chip] = append(converted[chip], entry{Problem: problem, Option: option})
		}
	}
	return converted, nil
}

// number reads digits that a pattern has matched. Too many give the greatest int, which no problem has.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

func version1GEMM(kind tunable.Kind, m []string) tunable.Problem {
	return tunable.Problem{
		Kind: kind, A: m[0], B: m[1], Accumulator: m[2],
		Batch: number(m[3]), M: number(m[4]), N: number(m[5]), K: number(m[6]),
		Im2colA: m[7] == "true", Im2colB: m[8] == "true",
	}
}

func version1Problem(sentence string) (tunable.Problem, bool) {
	if m := gemmTileProblem.FindStringSubmatch(sentence); m != nil {
		p := version1GEMM(tunable.GEMMTile, m[2:])
		p.GEMMs = number(m[1])
		if m[len(m)-1] != "" {
			p.Math = "tf32"
		}
		return p, true
	}
	if m := gemmSplitProblem.FindStringSubmatch(sentence); m != nil {
		return version1GEMM(tunable.GEMMSplit, m[1:]), true
	}
	if m := attentionSplitProblem.FindStringSubmatch(sentence); m != nil {
		return tunable.Problem{
			Kind: tunable.AttentionSplit, Pass: version1Passes[m[1]], Batch: number(m[2]), M: number(m[3]),
			N: number(m[4]),
		}, true
	}
	m := attentionTileProblem.FindStringSubmatch(sentence)
	if m == nil {
		return tunable.Problem{}, false
	}
	p := tunable.Problem{
		Kind: tunable.AttentionTile, Pass: version1Passes[m[1]], GEMMs: number(m[2]), Outputs: number(m[3]), A: m[4],
		Batch: number(m[5]), M: number(m[6]), N: number(m[7]), MaskBounds: number(m[9]), Version1Nodes: number(m[10]),
	}
	if heads := strings.Fields(m[8]); len(heads) > 0 {
		p.HeadDim, p.ValueHeadDim = number(heads[0]), number(heads[len(heads)-1])
	}
	return p, true
}

func version1Option(sentence string) (tunable.Option, bool) {
	if m := splitOption.FindStringSubmatch(sentence); m != nil {
		return tunable.Option{Splits: number(m[1])}, true
	}
	if m := gemmTileOption.FindStringSubmatch(sentence); m != nil {
		return tunable.Option{
			M: number(m[1]), N: number(m[2]), K: number(m[3]), Waves: number(m[4]), Stages: number(m[5]),
			Specialization: version1Specializations[m[6]], Multicast: m[7] != "",
		}, true
	}
	if m := attentionTileOption.FindStringSubmatch(sentence); m != nil {
		return tunable.Option{
			M: number(m[1]), N: number(m[2]), Waves: number(m[3]), Stages: number(m[4]),
			HeadDimSplits: number(m[5]), Q: version1Residences[m[6]], WGMMA: m[7] != "",
		}, true
	}
	return tunable.Option{}, sentence == tunable.DefaultName
}
