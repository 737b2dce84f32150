- enum: Diagonal
  schema: DiagonalAlignment
  doc: |
    Diagonal says where the diagonal of a causal mask or a window lies. Its values are hipDNN's numbers.
  values:
    - {name: TopLeft, text: TOP_LEFT, note: the first query is beside the first key}
    - {name: BottomRight, text: BOTTOM_RIGHT, note: "each batch's last query is beside its last key"}

- enum: Implementation
  schema: AttentionImplementation
  doc: |
    Implementation is a hint that is kept for other readers of the file.
  values:
    - {text: AUTO}
    - {text: COMPOSITE}
    - {text: UNIFIED}

- struct: AttentionParams
  doc: |
    AttentionParams holds the attributes that attention and its gradient share. The zero value is plain attention.
  fields:
    - {name: ALiBi, attr: alibi_mask, type: bool, optional: true}
    - {name: PaddingMask, attr: padding_mask, type: bool, optional: true, note: lengths apply whenever they are given}
    - {name: Causal, attr: causal_mask, type: bool, optional: true}
    - {name: CausalBottomRight, attr: causal_mask_bottom_right, type: bool, optional: true}
    - {name: Dropout, attr: dropout_probability, type: "*float32", optional: true}
    - {name: ScaleValue, attr: attn_scale_value, type: "*float32", optional: true, note: "1/sqrt(D) by default, but 1 in hipDNN's files"}
    - {name: Left, attr: left_bound, type: "*int", optional: true, note: keys up to and including the diagonal; -1 is all}
    - {name: Right, attr: right_bound, type: "*int", optional: true, note: keys past the diagonal; -1 is all}

- struct: AttentionOp
  node: Sdpa
  number: 12
  label: attention
  doc: |
    AttentionOp computes softmax(Q Kᵀ * scale + Bias) V, for Q [B, H, Sq, D], K [B, Hk, Skv, D] and V [B, Hv, Skv, Dv].
    docs/attention.md describes each option.
  fields:
    - {name: Q, in: q}
    - {name: K, in: k}
    - {name: V, in: v}
    - {name: O, out: o}
    - {name: Bias, in: attn_mask, optional: true}
    - {name: Scale, in: scale, optional: true}
    - {name: LengthsQ, in: seq_len_q, optional: true}
    - {name: LengthsKV, in: seq_len_kv, optional: true}
    - {name: Seed, in: seed, optional: true}
    - {name: Offset, in: offset, optional: true}
    - {name: DropoutMask, in: dropout_mask, optional: true}
    - {name: DropoutScale, in: dropout_scale, optional: true}
    - {name: PagesK, in: page_table_k, optional: true}
    - {name: PagesV, in: page_table_v, optional: true}
    - {name: BlockMask, in: block_mask, optional: true}
    - {name: Sink, in: sink_token, optional: true}
    - {name: DescaleQ, in: descale_q, optional: true}
    - {name: DescaleK, in: descale_k, optional: true}
    - {name: DescaleV, in: descale_v, optional: true}
    - {name: DescaleS, in: descale_s, optional: true}
    - {name: ScaleS, in: scale_s, optional: true}
    - {name: ScaleO, in: scale_o, optional: true}
    - {name: Stats, out: stats, optional: true}
    - {name: Max, out: max, optional: true}
    - {name: SumExp, out: sum_exp, optional: true}
    - {name: Kept, out: rng_dump, optional: true}
    - {name: AmaxS, out: amax_s, optional: true}
    - {name: AmaxO, out: amax_o, optional: true}
    - {name: GenerateStats, attr: generate_stats, type: "*bool", optional: true, note: statistics are written whenever they have a tensor}
    - {embed: AttentionParams}
    - {name: MaxLengthKV, attr: max_seq_len_kv, type: "*int32", optional: true}
    - {name: Diagonal, attr: diagonal_alignment, type: Diagonal, optional: true}
    - {name: CoreMode, attr: mma_core_mode, type: tensor.Type, optional: true, note: kept for other readers of the file}
    - {name: Implementation, attr: implementation, type: Implementation, optional: true}
    - {name: CumulativeQ, in: cu_seq_len_q, optional: true, note: "running sums from 0, in place of LengthsQ"}
    - {name: CumulativeKV, in: cu_seq_len_kv, optional: true}
  builder:
    name: Attention
    doc: |
      Attention returns softmax(q kᵀ * scale) v. For tensors beyond those, use [Apply] with an [AttentionOp].
    takes: [q Q, k K, v V, p AttentionParams]
  example: 'Q: in(2, 4, 6, 6), K: in(2, 4, 6, 6), V: in(2, 4, 6, 6), Stats: &ops.Tensor{}, Diagonal: ops.BottomRight, AttentionParams: ops.AttentionParams{Left: new(2)}'

- struct: AttentionBackwardOp
  node: SdpaBackward
  number: 15
  label: attention_backward
  doc: |
    AttentionBackwardOp gives the gradients of an [AttentionOp] with the same options, from its O and Stats.
  fields:
    - {name: Q, in: q}
    - {name: K, in: k}
    - {name: V, in: v}
    - {name: O, in: o}
    - {name: DO, in: do}
    - {name: Stats, in: stats}
    - {name: DQ, out: dq}
    - {name: DK, out: dk}
    - {name: DV, out: dv}
    - {name: Scale, in: scale, optional: true}
    - {name: Bias, in: attn_mask, optional: true}
    - {name: LengthsQ, in: seq_len_q, optional: true}
    - {name: LengthsKV, in: seq_len_kv, optional: true}
    - {name: Seed, in: seed, optional: true}
    - {name: Offset, in: offset, optional: true}
    - {name: DropoutMask, in: dropout_mask, optional: true}
    - {name: DropoutScale, in: dropout_scale, optional: true}
    - {name: DropoutScaleInv, in: dropout_scale_inv, optional: true, note: counts only without DropoutScale}
    - {name: DBias, out: dbias, optional: true}
    - {embed: AttentionParams}
    - {name: Diagonal, attr: diagonal_alignment, type: Diagonal, optional: true}
    - {name: Sink, in: sink_token, optional: true}
    - {name: DSink, out: dsink_token, optional: true}
    - {name: Kept, out: rng_dump, optional: true}
    - {name: Deterministic, attr: is_deterministic_algorithm, type: bool, optional: true, note: the gradients always are}
    - {name: MaxTotalQ, attr: max_total_seq_len_q, type: "*int", optional: true, note: kept for other readers of the file}
    - {name: MaxTotalKV, attr: max_total_seq_len_kv, type: "*int", optional: true, note: likewise}
  example: 'Q: in(2, 4, 6, 6), K: in(2, 4, 6, 6), V: in(2, 4, 6, 6), O: in(2, 4, 6, 6), DO: in(2, 4, 6, 6), Stats: in(2, 4, 6, 1)'
