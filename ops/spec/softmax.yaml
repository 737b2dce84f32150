- struct: SoftmaxOp
  node: Softmax
  number: 27
  label: softmax
  doc: |
    SoftmaxOp computes the softmax of P over its last axis. Stats is the logarithm of the sum of exponentials.
  fields:
    - {name: P, in: p}
    - {name: S, out: s}
    - {name: Stats, out: stats, optional: true}
    - {name: StatsLog2, attr: stats_use_log2, type: bool, optional: true}
  builder:
    name: Softmax
    doc: |
      Softmax returns the softmax over the last axis.
    takes: [x P]
  example: 'P: in(2, 4, 6, 6), Stats: &ops.Tensor{}, StatsLog2: true'
  descriptor: SOFTMAX_DESCRIPTOR = 40
  attributes:
    p: OPERATION_SOFTMAX_XDESC = 4000
    s: OPERATION_SOFTMAX_YDESC = 4001
    stats: OPERATION_SOFTMAX_STATS_DESC = 4002
    stats_use_log2: OPERATION_SOFTMAX_STATS_LOG2 = 4003
    compute_data_type: SOFTMAX_COMP_TYPE_EXT = 4004
