- struct: MatMulOp
  node: Matmul
  number: 9
  label: matmul
  doc: |
    MatMulOp multiplies [..., M, K] by [..., K, N]. A transpose is a matter of strides.

    Along each batch axis, one length must divide the other. Each matrix of the shorter side then
    serves a run of neighbours on the longer.
  fields:
    - {name: A, in: a}
    - {name: B, in: b}
    - {name: C, out: c}
  example: 'A: in(2, 3), B: in(3, 4)'
