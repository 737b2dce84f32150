- enum: GateDomain
  doc: |
    GateDomain says what the gate of a delta rule holds. Its values are hipDNN's numbers.
  values:
    - {name: GateLog, text: LOG, note: the logarithm of the decay}
    - {name: GateLinear, text: LINEAR, note: the decay itself}

- struct: DeltaRuleParams
  doc: |
    DeltaRuleParams holds what [GdnOp] and [KdaOp] share. The tokens of N sequences are packed along T. There are
    HO = max(H, HV) heads of output, each with a state of V × K. docs/operations.md gives the recurrence.
  fields:
    - {name: Q, in: q, note: "[T, H, K]"}
    - {name: K, in: k, note: "[T, H or HV, K]"}
    - {name: V, in: v, note: "[T, HV, V]"}
    - {name: Gate, in: g, note: "[T, HO], or for Kda [T, HO, K]"}
    - {name: Beta, in: beta, note: "[T, HO]"}
    - {name: Offsets, in: cu_seqlens, note: "[N+1], never falling: where each sequence starts, and the last ends"}
    - {name: Initial, in: initial_state, optional: true, note: "[N, HO, V, K], or with StateRows a pool of any length"}
    - {name: ALog, in: a_log, optional: true, note: "[HO]"}
    - {name: DtBias, in: dt_bias, optional: true, note: "[HO], or for Kda [HO, K]"}
    - {name: StateRows, in: state_indices, optional: true, note: "[N], each sequence's row in both pools"}
    - {name: O, out: o, note: "[T, HO, V]"}
    - {name: Final, out: final_state, optional: true, note: like Initial}
    - {name: Checkpoints, out: state_checkpoints, optional: true, note: "[T/CheckpointEvery + N, HO, V, K]"}
    - {name: Scale, attr: scale, type: "*float32", optional: true, note: "1/sqrt(K) by default"}
    - {name: HasFinal, attr: output_final_state, type: bool, optional: true}
    - {name: NormaliseQK, attr: use_qk_l2norm, type: bool, optional: true}
    - {name: CheckpointEvery, attr: checkpoint_every_n_tokens, type: int, optional: true}
    - {name: BetaSigmoid, attr: use_beta_sigmoid, type: bool, optional: true}
    - {name: NegativeEigenvalues, attr: allow_neg_eigval, type: bool, optional: true, note: doubles that sigmoid}
    - {name: SafeGate, attr: safe_gate, type: bool, optional: true, note: the gate holds logits}
    - {name: Domain, attr: gate_domain, type: GateDomain, optional: true}

- struct: GdnOp
  node: Gdn
  number: 24
  label: gdn
  doc: |
    GdnOp is the gated delta rule of Gated DeltaNet, with one decay for each token and head.
  fields:
    - {embed: DeltaRuleParams}
    - {name: BatchInvariant, attr: batch_invariant, type: bool, optional: true, note: it then goes token by token}
    - {name: Overwrites, attr: overwrite_initial_state, type: bool, optional: true, note: the states may always share a buffer}
  example: 'DeltaRuleParams: ops.DeltaRuleParams{Q: in(5, 2, 4), K: in(5, 2, 4), V: in(5, 4, 3), Gate: in(5, 4), Beta: in(5, 4), Offsets: in(3).As(tensor.I32), Final: &ops.Tensor{}, HasFinal: true, Domain: ops.GateLinear}, BatchInvariant: true'

- struct: KdaOp
  node: Kda
  number: 25
  label: kda
  doc: |
    KdaOp is Kimi delta attention: a [GdnOp] with a decay for each channel of the keys.
  fields:
    - {embed: DeltaRuleParams}
    - {name: LowerBound, attr: gate_lower_bound, type: "*float32", optional: true, note: "of a safe gate's logarithm; -5 by default"}
    - {name: BatchInvariant, attr: batch_invariant, type: bool, optional: true, note: it then goes token by token}
    - {name: Overwrites, attr: overwrite_initial_state, type: bool, optional: true, note: the states may always share a buffer}
  example: 'DeltaRuleParams: ops.DeltaRuleParams{Q: in(5, 2, 4), K: in(5, 2, 4), V: in(5, 2, 3), Gate: in(5, 2, 4), Beta: in(5, 2), Offsets: in(3).As(tensor.I32), SafeGate: true}, LowerBound: new(float32(-3)), BatchInvariant: true'

- enum: ConvActivation
  schema: CausalConv1dActivation
  doc: |
    ConvActivation is what follows a [CausalConvOp]. Its values are hipDNN's numbers.
  values:
    - {name: ConvIdentity, text: IDENTITY}
    - {name: ConvSiLU, text: SILU}

- struct: CausalConvOp
  node: CausalConv1d
  label: causal_conv1d
  doc: |
    CausalConvOp filters each channel of packed sequences over its last W tokens, as in Mamba and Gated DeltaNet. The last
    weight meets the current token. A state holds the W-1 tokens before a sequence, the oldest first.
  fields:
    - {name: X, in: x, note: "[T, C]"}
    - {name: Weight, in: weight, note: "[C, W]"}
    - {name: Offsets, in: cu_seqlens, note: "[N+1], never falling: where each sequence starts, and the last ends"}
    - {name: "Y", out: "y", note: "[T, C]"}
    - {name: Bias, in: bias, optional: true, note: "[C]"}
    - {name: Initial, in: initial_state, optional: true, note: "[N, C, W-1], or with StateRows a pool of any length"}
    - {name: StateRows, in: state_indices, optional: true, note: "[N], each sequence's row in both pools"}
    - {name: Final, out: final_state, optional: true, note: like Initial}
    - {name: Activation, attr: activation, type: ConvActivation, optional: true}
  example: 'X: in(7, 6), Weight: in(6, 4), Offsets: in(3).As(tensor.I32), Final: &ops.Tensor{}, Activation: ops.ConvSiLU'
  descriptor: CAUSAL_CONV1D_DESCRIPTOR_EXT = 44
  attributes:
    x: OPERATION_CAUSAL_CONV1D_X_EXT = 4400
    weight: OPERATION_CAUSAL_CONV1D_WEIGHT_EXT = 4401
    cu_seqlens: OPERATION_CAUSAL_CONV1D_CU_SEQLENS_EXT = 4402
    "y": OPERATION_CAUSAL_CONV1D_Y_EXT = 4403
    bias: OPERATION_CAUSAL_CONV1D_BIAS_EXT = 4404
    initial_state: OPERATION_CAUSAL_CONV1D_INITIAL_STATE_EXT = 4405
    state_indices: OPERATION_CAUSAL_CONV1D_STATE_INDICES_EXT = 4406
    final_state: OPERATION_CAUSAL_CONV1D_FINAL_STATE_EXT = 4407
    activation: OPERATION_CAUSAL_CONV1D_ACTIVATION_EXT = 4408
    compute_data_type: CAUSAL_CONV1D_COMP_TYPE_EXT = 4409
