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
  descriptor: MATMUL_DESCRIPTOR = 22
  attributes:
    a: OPERATION_MATMUL_ADESC = 2500
    b: OPERATION_MATMUL_BDESC = 2501
    c: OPERATION_MATMUL_CDESC = 2502
    compute_data_type: MATMUL_COMP_TYPE = 2503
