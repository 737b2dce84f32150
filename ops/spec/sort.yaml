- struct: SortOp
  node: ext.Sort
  label: sort
  doc: |
    SortOp puts the elements along an axis in order, and keeps the first Count. Equal ones keep their order, and NaN is
    the greatest. It is not hipDNN's.
  fields:
    - {name: X, in: x}
    - {name: Values, out: values}
    - {name: Indices, out: index, note: where along the axis each value was}
    - {name: Axis, attr: axis, type: int}
    - {name: Count, attr: count, type: int}
    - {name: Descending, attr: descending, type: bool, optional: true}
  example: 'X: in(2, 6), Axis: 1, Count: 3, Descending: true'

- struct: CumSumOp
  node: ext.CumSum
  label: cumsum
  doc: |
    CumSumOp adds to each element those before it along an axis. It is not hipDNN's.
  fields:
    - {name: X, in: x}
    - {name: "Y", out: "y"}
    - {name: Axis, attr: axis, type: int}
  example: 'X: in(2, 6), Axis: 1'

- struct: UniformOp
  node: ext.Uniform
  label: uniform
  doc: |
    UniformOp fills Y, which must have its dims, with random multiples of 2^-24 in [0, 1). Its elements are the numbers
    from Offset on of the stream that Seed names, and are the same on every device. It is not hipDNN's.
  fields:
    - {name: Seed, in: seed, note: one integer}
    - {name: Offset, in: offset, note: one integer}
    - {name: "Y", out: "y"}
  example: 'Seed: in(1).As(tensor.I64), Offset: in(1).As(tensor.I64), Y: ops.WithDims(2, 3)'

- struct: TopKOp
  node: Topk
  label: topk
  doc: |
    TopKOp is hipDNN's form of [SortOp], along the last axis.
  fields:
    - {name: X, in: x}
    - {name: Indices, out: indices}
    - {name: Values, out: values, optional: true}
    - {name: Count, attr: k, type: int}
    - {name: Largest, attr: largest, type: "*bool", optional: true, default: "true", note: true by default}
  example: 'X: in(2, 6), Values: &ops.Tensor{}, Count: 3, Largest: new(false)'
  descriptor: TOPK_DESCRIPTOR_EXT = 41
  attributes:
    x: OPERATION_TOPK_XDESC_EXT = 4100
    indices: OPERATION_TOPK_INDICES_DESC_EXT = 4101
    values: OPERATION_TOPK_VALUES_DESC_EXT = 4102
    k: OPERATION_TOPK_K_EXT = 4103
    largest: OPERATION_TOPK_LARGEST_EXT = 4104
