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
