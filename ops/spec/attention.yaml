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
  cpp: {method: sdpa, gives: [o, stats]}
  descriptor: SDPA_FWD_DESCRIPTOR = 24
  attributes:
    q: OPERATION_SDPA_FWD_QDESC = 2600
    k: OPERATION_SDPA_FWD_KDESC = 2601
    v: OPERATION_SDPA_FWD_VDESC = 2602
    o: OPERATION_SDPA_FWD_ODESC = 2603
    attn_mask: OPERATION_SDPA_FWD_ATTN_MASK_EXT = 2604
    scale: OPERATION_SDPA_FWD_SCALEDESC = 2605
    seq_len_q: OPERATION_SDPA_FWD_SEQ_LEN_QDESC = 2606
    seq_len_kv: OPERATION_SDPA_FWD_SEQ_LEN_KVDESC = 2607
    seed: OPERATION_SDPA_FWD_SEED_EXT = 2608
    offset: OPERATION_SDPA_FWD_OFFSET_EXT = 2609
    dropout_mask: OPERATION_SDPA_FWD_DROPOUT_MASK_EXT = 2610
    dropout_scale: OPERATION_SDPA_FWD_DROPOUT_SCALE_EXT = 2611
    page_table_k: OPERATION_SDPA_FWD_PAGE_TABLE_KDESC = 2612
    page_table_v: OPERATION_SDPA_FWD_PAGE_TABLE_VDESC = 2613
    block_mask: OPERATION_SDPA_FWD_BLOCK_MASK_DESC = 2614
    sink_token: OPERATION_SDPA_FWD_SINK_TOKEN_EXT = 2615
    descale_q: OPERATION_SDPA_FWD_DESCALE_Q_EXT = 2616
    descale_k: OPERATION_SDPA_FWD_DESCALE_K_EXT = 2617
    descale_v: OPERATION_SDPA_FWD_DESCALE_V_EXT = 2618
    descale_s: OPERATION_SDPA_FWD_DESCALE_S_EXT = 2619
    scale_s: OPERATION_SDPA_FWD_SCALE_S_EXT = 2620
    scale_o: OPERATION_SDPA_FWD_SCALE_O_EXT = 2621
    stats: OPERATION_SDPA_FWD_STATSDESC = 2622
    max: OPERATION_SDPA_FWD_MAX_EXT = 2623
    sum_exp: OPERATION_SDPA_FWD_SUM_EXP_EXT = 2624
    rng_dump: OPERATION_SDPA_FWD_RNG_DUMP_EXT = 2625
    amax_s: OPERATION_SDPA_FWD_AMAX_S_EXT = 2626
    amax_o: OPERATION_SDPA_FWD_AMAX_O_EXT = 2627
    generate_stats: SDPA_FWD_GENERATE_STATS_EXT = 2628
    alibi_mask: SDPA_FWD_ALIBI_MASK_EXT = 2629
    padding_mask: SDPA_FWD_PADDING_MASK_EXT = 2630
    causal_mask: SDPA_FWD_CAUSAL_MASK_EXT = 2631
    causal_mask_bottom_right: SDPA_FWD_CAUSAL_MASK_BOTTOM_RIGHT_EXT = 2632
    dropout_probability: SDPA_FWD_DROPOUT_PROBABILITY_EXT = 2633
    attn_scale_value: SDPA_FWD_ATTN_SCALE_VALUE_EXT = 2634
    left_bound: SDPA_FWD_LEFT_BOUND_EXT = 2635
    right_bound: SDPA_FWD_RIGHT_BOUND_EXT = 2636
    max_seq_len_kv: SDPA_FWD_MAX_SEQ_LEN_KV_EXT = 2637
    diagonal_alignment: SDPA_FWD_DIAGONAL_ALIGNMENT_EXT = 2638
    mma_core_mode: SDPA_FWD_MMA_CORE_MODE_EXT = 2639
    implementation: SDPA_FWD_IMPLEMENTATION_EXT = 2640
    compute_data_type: SDPA_FWD_COMP_TYPE_EXT = 2641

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
  cpp: {method: sdpa_backward, gives: [dq, dk, dv]}
  descriptor: SDPA_BWD_DESCRIPTOR_EXT = 30
  attributes:
    q: OPERATION_SDPA_BWD_Q_EXT = 3100
    k: OPERATION_SDPA_BWD_K_EXT = 3101
    v: OPERATION_SDPA_BWD_V_EXT = 3102
    o: OPERATION_SDPA_BWD_O_EXT = 3103
    do: OPERATION_SDPA_BWD_DO_EXT = 3104
    stats: OPERATION_SDPA_BWD_STATS_EXT = 3105
    dq: OPERATION_SDPA_BWD_DQ_EXT = 3106
    dk: OPERATION_SDPA_BWD_DK_EXT = 3107
    dv: OPERATION_SDPA_BWD_DV_EXT = 3108
    scale: OPERATION_SDPA_BWD_SCALE_EXT = 3109
    attn_mask: OPERATION_SDPA_BWD_ATTN_MASK_EXT = 3110
    seq_len_q: OPERATION_SDPA_BWD_SEQ_LEN_Q_EXT = 3111
    seq_len_kv: OPERATION_SDPA_BWD_SEQ_LEN_KV_EXT = 3112
    seed: OPERATION_SDPA_BWD_SEED_EXT = 3113
    offset: OPERATION_SDPA_BWD_OFFSET_EXT = 3114
    dropout_mask: OPERATION_SDPA_BWD_DROPOUT_MASK_EXT = 3115
    dropout_scale: OPERATION_SDPA_BWD_DROPOUT_SCALE_EXT = 3116
    dropout_scale_inv: OPERATION_SDPA_BWD_DROPOUT_SCALE_INV_EXT = 3117
    dbias: OPERATION_SDPA_BWD_DBIAS_EXT = 3118
    alibi_mask: SDPA_BWD_ALIBI_MASK_EXT = 3119
    padding_mask: SDPA_BWD_PADDING_MASK_EXT = 3120
    causal_mask: SDPA_BWD_CAUSAL_MASK_EXT = 3121
    causal_mask_bottom_right: SDPA_BWD_CAUSAL_MASK_BOTTOM_RIGHT_EXT = 3122
    dropout_probability: SDPA_BWD_DROPOUT_PROBABILITY_EXT = 3123
    attn_scale_value: SDPA_BWD_ATTN_SCALE_VALUE_EXT = 3124
    left_bound: SDPA_BWD_LEFT_BOUND_EXT = 3125
    right_bound: SDPA_BWD_RIGHT_BOUND_EXT = 3126
    diagonal_alignment: SDPA_BWD_DIAGONAL_ALIGNMENT_EXT = 3127
    compute_data_type: SDPA_BWD_COMP_TYPE_EXT = 3128
