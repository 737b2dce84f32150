- enum: Function
  cpp: {class: MathFunction}
  doc: |
    Function is an elementwise function that hipDNN lacks.
  values:
    - {}
    - {name: FuncCos, text: cos}
    - {name: FuncRound, text: round, note: "to the nearest whole number, or the even one"}
    - {name: FuncExpm1, text: expm1}
    - {name: FuncLog1p, text: log1p}
    - {name: FuncBitAnd, text: bit_and, note: from here on they take two tensors of integers}
    - {name: FuncBitOr, text: bit_or}
    - {name: FuncBitXor, text: bit_xor}
    - {name: FuncShiftLeft, text: shift_left, note: "the count is taken modulo the bits, which are 32 or 64"}
    - {name: FuncShiftRight, text: shift_right, note: which brings in zeros}

- struct: MathOp
  node: ext.Math
  doc: |
    MathOp applies a [Function] to each element. Its inputs broadcast.
  fields:
    - {name: A, in: a}
    - {name: B, in: b, optional: true}
    - {name: "Y", out: "y"}
    - {name: Function, attr: function, type: Function}
  example: 'A: in(2, 6), Function: ops.FuncCos'
  cpp: {method: math, takes: [a, b]}

- struct: BitcastOp
  node: ext.Bitcast
  label: bitcast
  doc: |
    BitcastOp reads the bits of each element of X as the type of Y, which has as many. It is not hipDNN's.
  fields:
    - {name: X, in: x}
    - {name: "Y", out: "y"}
  example: 'X: in(2, 6).As(tensor.I32), Y: new(ops.Tensor).As(tensor.F32)'
