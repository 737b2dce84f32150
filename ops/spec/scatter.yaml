- struct: ScatterOp
  node: ext.Scatter
  label: scatter
  doc: |
    ScatterOp is the reverse of [GatherOp]: it gives X with the slices that Indices name taken from Updates. Of several for
    one place the last counts, or with Add, all are added to what is there. An index out of range writes nothing, and is an
    error of the run. It is not hipDNN's.
  fields:
    - {name: X, in: x}
    - {name: Indices, in: indices}
    - {name: Updates, in: updates, note: "has the dims of X, with those of Indices in place of the axis"}
    - {name: "Y", out: "y"}
    - {name: Axis, attr: axis, type: int}
    - {name: Add, attr: add, type: bool, optional: true}
  example: 'X: in(2, 4, 6), Indices: in(3).As(tensor.I32), Updates: in(2, 3, 6), Axis: 1, Add: true'

- struct: UpdateSliceOp
  node: ext.UpdateSlice
  label: update_slice
  doc: |
    UpdateSliceOp gives X with the elements from Start on along an axis taken from Update. A start that is negative or
    leaves too little room writes nothing, and is an error of the run. It is not hipDNN's.
  fields:
    - {name: X, in: x}
    - {name: Update, in: update, note: has the dims of X but for the axis}
    - {name: Start, in: start, note: "one integer, or one for each place along axis 0"}
    - {name: "Y", out: "y"}
    - {name: Axis, attr: axis, type: int}
  example: 'X: in(2, 8, 6), Update: in(2, 3, 6), Start: in(2).As(tensor.I32), Axis: 1'

- struct: PagedCacheStoreOp
  node: PagedCacheStore
  label: paged_cache_store
  doc: |
    PagedCacheStoreOp writes tokens into the pages that attention reads. The rest of Cache, which must have its dims, keeps
    its contents. A token whose slot is negative is skipped, one past the end is an error of the run, and no two may share one.
  fields:
    - {name: X, in: x, note: "[T, H, D] or [B, H, S, D]"}
    - {name: Slots, in: slot_mapping, note: "[T] or [B, S]"}
    - {name: Cache, out: container, note: "[pages, H, slots of a page, D]"}
    - {name: Scale, in: scale, optional: true, note: one float that multiplies X}
  example: 'X: in(3, 2, 4), Slots: in(3).As(tensor.I32), Cache: ops.WithDims(5, 2, 8, 4)'
  descriptor: PAGED_CACHE_STORE_DESCRIPTOR_EXT = 43
  attributes:
    x: OPERATION_PAGED_CACHE_STORE_XDESC_EXT = 4300
    slot_mapping: OPERATION_PAGED_CACHE_STORE_SLOT_MAPPING_DESC_EXT = 4301
    container: OPERATION_PAGED_CACHE_STORE_CONTAINER_DESC_EXT = 4302
    scale: OPERATION_PAGED_CACHE_STORE_SCALE_DESC_EXT = 4303
