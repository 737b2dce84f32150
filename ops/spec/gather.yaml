- struct: GatherOp
  node: ext.Gather
  label: gather
  doc: |
    GatherOp replaces an axis of X by the axes of Indices, which say which slice to take. A negative index counts from the
    end, and one out of range gives zeros. It is not hipDNN's.
  fields:
    - {name: X, in: x}
    - {name: Indices, in: indices}
    - {name: "Y", out: "y"}
    - {name: Axis, attr: axis, type: int}
  example: 'X: in(2, 4, 6, 6), Indices: in(3).As(tensor.I32), Axis: 1'
  cpp: {method: gather_or_zero, class: GatherOrZero}

- struct: CheckIndexOp
  node: ext.CheckIndex
  label: check_index
  doc: |
    CheckIndexOp hands on indices as they are, but makes it an error of the run if one lies outside [-Length, Length).
    It is not hipDNN's.
  fields:
    - {name: X, in: x}
    - {name: "Y", out: "y"}
    - {name: Length, attr: length, type: int}
  example: 'X: in(3).As(tensor.I32), Length: 4'

- struct: IndexSelectOp
  node: Gather
  label: index_select
  doc: |
    IndexSelectOp is hipDNN's form of [GatherOp], in which an index out of range is an error of the run.
  fields:
    - {name: X, in: x}
    - {name: Indices, in: indices}
    - {name: "Y", out: "y"}
    - {name: Axis, attr: axis, type: int, optional: true}
  example: 'X: in(2, 4, 6, 6), Indices: in(3).As(tensor.I32), Axis: 1'
  cpp: {method: gather}
  descriptor: GATHER_DESCRIPTOR_EXT = 42
  attributes:
    x: OPERATION_GATHER_XDESC_EXT = 4200
    indices: OPERATION_GATHER_INDICES_DESC_EXT = 4201
    "y": OPERATION_GATHER_YDESC_EXT = 4202
    axis: OPERATION_GATHER_AXIS_EXT = 4203
