- struct: ReshapeOp
  node: ext.Reshape
  label: reshape
  doc: |
    ReshapeOp gives X the dims of Y, in row-major order.
  fields:
    - {name: X, in: x}
    - {name: "Y", out: "y"}
  example: 'X: in(2, 6), Y: ops.WithDims(3, 4)'

- struct: TransposeOp
  node: ext.Transpose
  label: transpose
  doc: |
    TransposeOp makes axis Axes[i] of X axis i of Y.
  fields:
    - {name: X, in: x}
    - {name: "Y", out: "y"}
    - {name: Axes, attr: axes, type: "[]int"}
  example: 'X: in(2, 6), Axes: []int{1, 0}'

- struct: SliceOp
  node: ext.Slice
  label: slice
  doc: |
    SliceOp takes the elements from Start up to End, Step apart, along one axis.
  fields:
    - {name: X, in: x}
    - {name: "Y", out: "y"}
    - {name: Axis, attr: axis, type: int}
    - {name: Start, attr: start, type: int}
    - {name: End, attr: end, type: int}
    - {name: Step, attr: step, type: int, optional: true, note: "0 is 1; a negative step runs down to just above End"}
  example: 'X: in(2, 6), Axis: 1, Start: 1, End: 6, Step: 2'

- struct: PadOp
  node: ext.Pad
  label: pad
  doc: |
    PadOp surrounds each axis with a value.
  fields:
    - {name: X, in: x}
    - {name: "Y", out: "y"}
    - {name: Before, attr: pre_padding, type: "[]int"}
    - {name: After, attr: post_padding, type: "[]int"}
    - {name: Value, attr: value, type: "*float32", optional: true, note: "0 by default"}
  example: 'X: in(2, 6), Before: []int{1, 0}, After: []int{0, 2}, Value: new(float32(3))'

- struct: ConcatOp
  node: ext.Concat
  label: concat
  doc: |
    ConcatOp puts B after A along an axis.
  fields:
    - {name: A, in: a}
    - {name: B, in: b}
    - {name: "Y", out: "y"}
    - {name: Axis, attr: axis, type: int}
  example: 'A: in(2, 6), B: in(2, 3), Axis: 1'

- struct: ViewOp
  node: ext.View
  label: view
  doc: |
    ViewOp reads X from Start on. A step along axis i of Y moves Steps[i] elements along axis Axes[i] of X, so it can
    repeat, reverse, shift and take windows. Y must have its dims.
  fields:
    - {name: X, in: x}
    - {name: "Y", out: "y"}
    - {name: Axes, attr: axes, type: "[]int"}
    - {name: Steps, attr: steps, type: "[]int"}
    - {name: Start, attr: start, type: "[]int", optional: true, note: "zeros by default"}
    - {name: Value, attr: value, type: "*float32", optional: true, note: "outside X; 0 by default"}
  example: 'X: in(6), Y: ops.WithDims(3, 2), Axes: []int{0, 0}, Steps: []int{2, 1}, Start: []int{-1}, Value: new(float32(3))'

- struct: AddDimOp
  node: ext.AddDim
  label: add_dim
  doc: |
    AddDimOp adds a dim, which may be known only at run time, to some integers. It is not hipDNN's.
  fields:
    - {name: X, in: x}
    - {name: "Y", out: "y"}
    - {name: Value, attr: value, type: int}
  example: 'X: in(3).As(tensor.I32), Value: 4'

- struct: MaterialiseOp
  node: ext.Materialise
  label: materialise
  doc: |
    MaterialiseOp hands on X through memory, so that what follows is not fused with what came before. The rounds of a
    loop that is spelt out then become the same kernels. It is not hipDNN's.
  fields:
    - {name: X, in: x}
    - {name: "Y", out: "y"}
  example: 'X: in(2, 6)'
