- enum: Routing
  schema: MoeGroupedMatmulMode
  doc: |
    Routing says how a grouped product finds its rows. Its values are hipDNN's numbers.
  values:
    - {name: RouteNone, text: none, note: row r of the tokens gives row r of the output}
    - {name: RouteGather, text: gather, note: "row TokenIndex[r] gives row r"}
    - {name: RouteScatter, text: scatter, note: "row r gives row TokenIndex[r]*TopK + TokenKs[r]"}

- struct: GroupedMatMulOp
  node: MoeGroupedMatmul
  number: 22
  label: grouped_matmul
  doc: |
    GroupedMatMulOp multiplies groups of rows of Token [1, R, K] by the matrices of Weight [E, K, N], as in a mixture of experts.
    Group g starts at row Offsets[g], ends where the next starts, and uses matrix g mod E. Rows that nothing writes are zero.
    One offset more than a multiple of E is where the last group ends.
  fields:
    - {name: Token, in: token}
    - {name: Weight, in: weight}
    - {name: Offsets, in: first_token_offset}
    - {name: TokenIndex, in: token_index, optional: true}
    - {name: TokenKs, in: token_ks, optional: true}
    - {name: Output, out: output}
    - {name: Mode, attr: mode, type: Routing, optional: true}
    - {name: TopK, attr: top_k, type: int32, optional: true}
  builder:
    name: GroupedMatMul
    doc: |
      GroupedMatMul multiplies the rows of token from offsets[e] up to offsets[e+1] by weight[e].
    takes: [token Token, weight Weight, offsets Offsets]
  example: 'Token: in(1, 6, 4), Weight: in(2, 4, 3), Offsets: in(2, 1, 1).As(tensor.I32)'
  cpp: {method: moe_grouped_matmul}
  descriptor: MOE_GROUPED_MATMUL_DESCRIPTOR = 37
  attributes:
    token: OPERATION_MOE_GROUPED_MATMUL_TOKEN_DESC = 3700
    weight: OPERATION_MOE_GROUPED_MATMUL_WEIGHT_DESC = 3701
    first_token_offset: OPERATION_MOE_GROUPED_MATMUL_FIRST_TOKEN_OFFSET_DESC = 3702
    token_index: OPERATION_MOE_GROUPED_MATMUL_TOKEN_INDEX_DESC = 3703
    token_ks: OPERATION_MOE_GROUPED_MATMUL_TOKEN_KS_DESC = 3704
    output: OPERATION_MOE_GROUPED_MATMUL_OUTPUT_DESC = 3705
    mode: OPERATION_MOE_GROUPED_MATMUL_MODE = 3706
    top_k: OPERATION_MOE_GROUPED_MATMUL_TOP_K = 3707
    compute_data_type: OPERATION_MOE_GROUPED_MATMUL_MATH_PREC = 3708

- struct: GroupedMatMulBackwardOp
  node: MoeGroupedMatmulBwd
  number: 23
  label: grouped_matmul_backward
  doc: |
    GroupedMatMulBackwardOp gives the gradient of the weights of a [GroupedMatMulOp] with one group for each and no routing.
  fields:
    - {name: DOutput, in: doutput}
    - {name: Token, in: token}
    - {name: Offsets, in: first_token_offset}
    - {name: DWeight, out: dweight}
  example: 'DOutput: in(1, 6, 3), Token: in(1, 6, 4), Offsets: in(2, 1, 1).As(tensor.I32)'
  cpp: {method: moe_grouped_matmul_bwd}
  descriptor: MOE_GROUPED_MATMUL_BWD_DESCRIPTOR = 38
  attributes:
    doutput: OPERATION_MOE_GROUPED_MATMUL_BWD_DOUTPUT_DESC = 3800
    token: OPERATION_MOE_GROUPED_MATMUL_BWD_TOKEN_DESC = 3801
    first_token_offset: OPERATION_MOE_GROUPED_MATMUL_BWD_FIRST_TOKEN_OFFSET_DESC = 3802
    dweight: OPERATION_MOE_GROUPED_MATMUL_BWD_DWEIGHT_DESC = 3803
    compute_data_type: OPERATION_MOE_GROUPED_MATMUL_BWD_MATH_PREC = 3804

- struct: RoutingOp
  node: MoeRouting
  label: moe_routing
  doc: |
    RoutingOp sorts the tokens' choices by expert, token and rank, for a [GroupedMatMulOp]. Choices outside [0, Experts)
    come last, beyond the last offset.
  fields:
    - {name: Choices, in: topk_ids, note: "[S, k]"}
    - {name: Offsets, out: first_token_offset, note: "[Experts+1, 1, 1]"}
    - {name: TokenIndex, out: token_index, note: "[1, S*k, 1]"}
    - {name: TokenKs, out: token_ks, note: "[1, S*k, 1]"}
    - {name: Experts, attr: num_experts, type: int}
  example: 'Choices: in(5, 2).As(tensor.I32), Experts: 4'
