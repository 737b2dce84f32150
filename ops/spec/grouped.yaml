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
