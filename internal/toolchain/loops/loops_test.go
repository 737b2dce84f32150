package loops

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// listing numbers some instructions from 0, four bytes apart.
func listing(instructions ...string) string {
	var text strings.Builder
	for i, instruction := range instructions {
		fmt.Fprintf(&text, "  %05x\t%s\n", 4*i, instruction)
	}
	return text.String()
}

const mfma = "v_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[6:7], v[0:3]"

func TestCountsAreForEachProduct(t *testing.T) {
	assert.Equal(t,
		[]Loop{{Products: 4, Vector: 0.5, AGPRMoves: 0.25, LDS: 0.25, Global: 0.25, Barriers: 0.25, LoadToWait: 0.75}},
		Find(listing(
			"v_mov_b32 v0, 0",
			"buffer_load_dwordx4 v[8:11], v1, s[0:3], 0 offen", "ds_read_b128 v[4:7], v2", "v_add_u32 v1, 1, v1",
			"v_mfma_f32_32x32x8_f16 v[0:15], v[4:5], v[6:7], v[0:15]", mfma, "s_waitcnt vmcnt(0) lgkmcnt(0)", mfma,
			"v_accvgpr_read_b32 v0, a0", "s_barrier", "s_cbranch_scc1 65526 ; to 00004",
			"v_mov_b32 v0, 0",
		)))
}

func TestAWaitCoversOnlyTheOlderLoads(t *testing.T) {
	const load = "global_load_b128 v[8:11], v1, s[0:1]"
	for wait, want := range map[string]float64{
		"s_waitcnt vmcnt(0)": 0.25, "s_waitcnt vmcnt(1)": 0.5, "s_waitcnt lgkmcnt(0)": 1,
		"s_wait_loadcnt 0x1": 0.5, "s_wait_loadcnt_dscnt 0x100": 0.5, "s_wait_loadcnt_dscnt 0x1": 0.25,
	} {
		found := Find(listing(load, mfma, load, mfma, wait, mfma, mfma, "s_branch 65528 ; to 00000"))
		assert.Equal(t, want, found[0].LoadToWait, wait)
	}
}

func TestOnlyBackwardBranchesAroundMatrixInstructionsAreLoops(t *testing.T) {
	assert.Empty(t, Find(listing("s_cbranch_scc1 1 ; to 00008", mfma, "v_mov_b32 v0, 0", "s_branch 65534 ; to 00008")))
	assert.Empty(t, Find(listing("s_endpgm", mfma, "s_branch 65533 ; to 00000")), "a branch back to the end")
}
