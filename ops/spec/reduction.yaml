- struct: ReductionOp
  node: Reduction
  number: 18
  doc: |
    ReductionOp folds the axes along which Out has length 1.
  fields:
    - {name: Mode, attr: mode, type: ReductionMode}
    - {name: In, in: in}
    - {name: Out, out: out}
    - {name: Deterministic, attr: is_deterministic, type: bool, optional: true, doc: Deterministic is kept for other readers of the file. Results here always repeat.}
  example: 'Mode: ops.ReduceMul, In: in(2, 4, 6, 6), Out: ops.WithDims(2, 1, 6, 1)'
  cpp: {method: reduction}
  descriptor: REDUCTION_DESCRIPTOR = 31
  attributes:
    in: OPERATION_REDUCTION_XDESC = 3200
    out: OPERATION_REDUCTION_YDESC = 3201
    mode: REDUCTION_OPERATOR = 3202
    compute_data_type: REDUCTION_COMP_TYPE = 3203
    is_deterministic: REDUCTION_IS_DETERMINISTIC = 3204
