- struct: DequantizeOp
  node: BlockScaleDequantize
  number: 13
  label: dequantize
  doc: |
    DequantizeOp multiplies each block of X by its scale. BlockSize gives the extent of a block along the last axes.
  fields:
    - {name: X, in: x}
    - {name: Scale, in: scale}
    - {name: "Y", out: "y"}
    - {name: BlockSize, attr: block_size, type: "[]int32"}
    - {name: Negative, attr: is_negative_scale, type: bool, optional: true, note: "multiply by 2^-Scale instead"}
  example: 'X: in(2, 8).As(tensor.I8), Scale: in(2, 2), BlockSize: []int32{4}'
  cpp: {method: block_scale_dequantize}
  descriptor: BLOCK_SCALE_DEQUANTIZE_DESCRIPTOR = 28
  attributes:
    x: OPERATION_BLOCK_SCALE_DEQUANTIZE_XDESC = 2807
    scale: OPERATION_BLOCK_SCALE_DEQUANTIZE_SCALE_DESC = 2808
    "y": OPERATION_BLOCK_SCALE_DEQUANTIZE_YDESC = 2809
    block_size: OPERATION_BLOCK_SCALE_DEQUANTIZE_BLOCK_SIZE = 2810
    is_negative_scale: OPERATION_BLOCK_SCALE_DEQUANTIZE_NEG_SCALE = 2811
    compute_data_type: OPERATION_BLOCK_SCALE_DEQUANTIZE_MATH_PREC = 2812

- struct: QuantizeOp
  node: BlockScaleQuantize
  number: 14
  label: quantize
  doc: |
    QuantizeOp cuts an axis of X into blocks. A block's Scale is its largest magnitude over the largest value of Y's type,
    rounded up, and Y is X / Scale.
  fields:
    - {name: X, in: x}
    - {name: "Y", out: "y"}
    - {name: Scale, out: scale}
    - {name: BlockSize, attr: block_size, type: int32}
    - {name: Axis, attr: axis, type: "*int", optional: true, note: the last by default}
    - {name: Transpose, attr: transpose, type: bool, optional: true, note: results without strides get Axis as their fastest}
  example: 'X: in(2, 8), Y: (&ops.Tensor{}).As(tensor.I8), BlockSize: 4, Axis: new(1)'
  cpp: {method: block_scale_quantize}
  descriptor: BLOCK_SCALE_QUANTIZE_DESCRIPTOR = 26
  attributes:
    x: OPERATION_BLOCK_SCALE_QUANTIZE_XDESC = 2800
    "y": OPERATION_BLOCK_SCALE_QUANTIZE_YDESC = 2801
    scale: OPERATION_BLOCK_SCALE_QUANTIZE_SCALE_DESC = 2802
    block_size: OPERATION_BLOCK_SCALE_QUANTIZE_BLOCK_SIZE = 2803
    axis: OPERATION_BLOCK_SCALE_QUANTIZE_AXIS_EXT = 2804
    transpose: OPERATION_BLOCK_SCALE_QUANTIZE_TRANSPOSE_EXT = 2805
    compute_data_type: OPERATION_BLOCK_SCALE_QUANTIZE_MATH_PREC = 2806
