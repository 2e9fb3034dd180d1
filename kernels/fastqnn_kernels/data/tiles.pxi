# The training rows, scaled and laid out in tiles.
#
# A tile of data has d input rows, a row of ones, a row of sample weights (0 in the padding), then
# the targets: one row of class numbers, or a row for each output.


cdef inline void locate_data(
    Block* block, const real* data, index n_inputs, const index* span, index stride
) noexcept nogil:
    """`span` holds the tile's number, its samples, its first class and its number of classes."""
    cdef Tile* tile = &block.tile
    tile.count, tile.width, tile.stride = span[1], round_up(span[1], LANES), stride
    tile.inputs = data
    block.ones = data + n_inputs * stride
    block.weights, block.targets = block.ones + stride, block.ones + 2 * stride
    block.first_class, block.n_classes = span[2], span[3]


def fill_tiles(
    real[:, :, ::1] tiles, index first_row, cnp.ndarray values, const index[::1] order,
    const index[::1] counts, const double[::1] offsets, const double[::1] scales, encoder=None,
):
    """Write the columns of `values[order]`, scaled and encoded, to the rows from `first_row` on."""
    cdef RawRows samples = read_matrix(values)
    cdef Workspace workspace = Workspace()
    cdef Encoding encoding = read_encoding(encoder, samples.columns, workspace)
    cdef const double[::1] reciprocals = np.reciprocal(scales)
    cdef Affine scaling = Affine(&offsets[0], &reciprocals[0], encoding.has_gaps)
    cdef index t, k, count, done = 0, stride = tiles.shape[2]
    cdef index own_stride = row_stride(min(order.shape[0], GATHERED_ROWS))
    cdef real* scaled = workspace.reals(samples.columns * own_stride) if encoding.count else NULL
    cdef PyThreadState* state = release_gil_for(16.0 * (samples.columns + encoding.count) * order.shape[0])
    for t in range(counts.shape[0]):
        k = 0
        while k < counts[t]:
            count = min(GATHERED_ROWS, counts[t] - k)
            if encoding.count:
                scale_rows(scaled, own_stride, &samples, 0, &order[done], count, &scaling)
                encode(&encoding, scaled, own_stride, &tiles[t, first_row, k], stride, count)
            else:
                scale_rows(&tiles[t, first_row, k], stride, &samples, 0, &order[done], count,
                           &scaling)
            k += count
            done += count
    regain_gil(state)
