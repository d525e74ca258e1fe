// Convolutions and linear layers, with no im2col matrix.
//
// For each band of output rows the input is first written once into a window: normalised,
// activated, upsampled, quantized and zero-padded. The window is channels-last, so the taps of a
// kernel row are one contiguous run of it, which the microkernels read in place.
#pragma once

#include "cpu/kernels/epilogue.h"
#include "cpu/kernels/pair_product.h"
#include "cpu/kernels/products.h"

namespace mezzotint::ISA {

// A task's sums stay in the second-level cache while the pieces of its weights pass over them.
constexpr int64_t kTaskTiles = 128;

struct ConvolutionWorkspace {
  Packed packed;
  Floats sums[kTaskTiles * kTileRows * kTileVectors];
  int64_t starts[(kTaskTiles + 1) * kTileRows];  // where each pixel's taps begin in the window
};

// Output rows [first_row, first_row + rows), counted from the top of op.out.
template <class Product>
class Band {
 public:
  Band(const Convolution& op, int64_t first_row, int64_t rows)
      : op_(op),
        first_row_(first_row),
        pixels_(rows * op.out_width),
        channels_(op.source.values.channels),
        group_channels_(channels_ / op.groups),
        window_(window_of(rows, op.out_width, op.kernel, op.stride, op.transposed)),
        product_(op, window_.height * window_.width * channels_),
        block_bytes_(block_size(op.type).bytes),
        taps_per_run_(Product::kJoinsTaps && op.groups == 1 && !op.transposed ? op.kernel : 1),
        run_depth_(taps_per_run_ * group_channels_),
        pieces_per_run_(divide_up(run_depth_, Product::kPieceDepth)),
        piece_depth_(even_piece<Product>(run_depth_)) {}

  void fill_window(Pool& pool) const {
    // A transposed convolution is a plain one, with its taps reversed, over an input whose pixels
    // are spread `stride` apart.
    const int64_t spread = op_.transposed ? op_.stride : 1;
    const auto margin = [&](int64_t pad) { return op_.transposed ? op_.kernel - 1 - pad : pad; };
    const int64_t top = (op_.first_row + first_row_) * window_.step - margin(op_.pad_top);
    const int64_t left = -margin(op_.pad_left);
    const Source& source = op_.source;
    for_rows(pool, window_.height * window_.width, channels_, [&](int64_t pixel) {
      int64_t y = top + pixel / window_.width, x = left + pixel % window_.width;
      bool inside = y >= 0 && x >= 0;
      if (spread > 1) {
        inside = inside && y % spread == 0 && x % spread == 0;
        y /= spread, x /= spread;
      }
      if (inside && y < source.height && x < source.width) {
        if (!source.upsampled) {
          const int64_t ahead = y * source.stored_width + x + 4;
          Pixel(source.values, smaller(ahead, source.values.rows - 1)).prefetch(channels_);
        }
        product_.put_pixel(pixel * channels_, source, y, x);
      } else {
        product_.put_zeros(pixel * channels_, channels_);
      }
    });
  }

  void multiply(Pool& pool) const {
    const int64_t group_columns = op_.out.channels / op_.groups;
    const int64_t group_panels = divide_up(group_columns, kPanelWidth);
    const int64_t panels = op_.groups * group_panels, tiles = divide_up(pixels_, kTileRows);
    // Each task packs its weights anew, so pixels are split only as far as the threads need.
    const int64_t to_share = smaller(divide_up(4 * pool.threads(), panels), divide_up(tiles, 16));
    const int64_t task_tiles = divide_up(tiles, larger(to_share, divide_up(tiles, kTaskTiles)));
    const auto task = [&](int64_t index, char* workspace) {
      const int64_t group = index % panels / group_panels;
      const int64_t column = index % group_panels * kPanelWidth;
      const int64_t first_pixel = index / panels * task_tiles * kTileRows;
      const Task part{first_pixel, smaller(task_tiles * kTileRows, pixels_ - first_pixel),
                      group * group_columns + column,
                      smaller<int64_t>(kPanelWidth, group_columns - column), group};
      auto& own = *reinterpret_cast<ConvolutionWorkspace*>(workspace);
      part.columns <= kLanes ? run<1>(part, own) : run<kTileVectors>(part, own);
    };
    pool.run(divide_up(tiles, task_tiles) * panels, sizeof(ConvolutionWorkspace), task);
  }

 private:
  struct Task {
    int64_t first_pixel, pixels, first_column, columns, group;
  };

  // A piece of the weights, and how far past a pixel's start the matching activations lie.
  struct Term {
    Piece piece;
    int64_t at;
  };

  int64_t bytes_of(int64_t depth) const { return depth / Product::kBlockLength * block_bytes_; }

  Term term(const Task& task, int64_t index) const {
    const int64_t taps = op_.kernel * op_.kernel, row_bytes = bytes_of(taps * group_channels_);
    const int64_t tap = index / pieces_per_run_ * taps_per_run_;
    const int64_t within = index % pieces_per_run_ * piece_depth_;
    const int64_t place = op_.transposed ? taps - 1 - tap : tap;
    const int64_t pixel = place / op_.kernel * window_.width + place % op_.kernel;
    const uint8_t* row = op_.weights.data + task.first_column * row_bytes;
    return {{row + bytes_of(tap * group_channels_ + within), row_bytes, task.columns,
             smaller(piece_depth_, run_depth_ - within)},
            pixel * channels_ + task.group * group_channels_ + within};
  }

  // A piece's rows lie too far apart for the processor to foresee them.
  void prefetch_rows(const Piece& piece, int64_t first, int64_t count) const {
    for (int64_t row = first; row < smaller(first + count, piece.rows); ++row) {
      prefetch(piece.data + row * piece.row_bytes, bytes_of(piece.depth) + 63);
    }
  }

  template <int Vectors>
  void run(const Task& task, ConvolutionWorkspace& own) const {
    prefetch_rows(term(task, 0).piece, 0, task.columns);
    const int64_t tiles = divide_up(task.pixels, kTileRows);
    int64_t y = task.first_pixel / op_.out_width, x = task.first_pixel % op_.out_width;
    for (int64_t i = 0; i < (tiles + 1) * kTileRows; ++i) {
      own.starts[i] = (y * window_.width + x) * window_.step * channels_;
      if (i + 1 < task.pixels && ++x == op_.out_width) x = 0, ++y;
    }
    std::memset(own.sums, 0, tiles * kTileRows * Vectors * sizeof(Floats));

    const Epilogue epilogue(op_, task.first_column, task.columns);
    const int64_t first_output = first_row_ * op_.out_width + task.first_pixel;
    const int64_t terms = op_.kernel * op_.kernel / taps_per_run_ * pieces_per_run_;
    const int64_t rows_per_tile = divide_up(task.columns, tiles);
    for (int64_t index = 0; index < terms; ++index) {
      const bool last = index + 1 == terms;
      const auto [piece, at] = term(task, index);
      const Piece next = last ? Piece{} : term(task, index + 1).piece;
      product_.template pack<Vectors>(piece, own.packed);
      for (int64_t tile = 0; tile < tiles; ++tile) {
        const int64_t first = tile * kTileRows, end = smaller(first + kTileRows, task.pixels);
        Floats* sums = own.sums + first * Vectors;
        prefetch_rows(next, tile * rows_per_tile, rows_per_tile);
        for (int r = 0; r < kTileRows; ++r) {
          product_.prefetch_window(own.starts[first + kTileRows + r] + at, piece.depth);
        }
        for (int64_t i = first; last && i < end; ++i) epilogue.prefetch(first_output + i);
        product_.template multiply<Vectors>(own.starts + first, at, piece.depth, own.packed, sums);
        if (last) epilogue.finish(first_output + first, end - first, sums, Vectors);
      }
    }
  }

  const Convolution& op_;
  const int64_t first_row_, pixels_, channels_, group_channels_;
  const Window window_;
  const Product product_;
  const int64_t block_bytes_, taps_per_run_, run_depth_, pieces_per_run_, piece_depth_;
};

template <class Product>
void convolve(Pool& pool, const Convolution& op) {
  const int64_t height = op.out.rows / op.out_width;
  for (int64_t row = 0; row < height; row += op.band_rows) {
    const Band<Product> band(op, row, smaller(op.band_rows, height - row));
    band.fill_window(pool);
    band.multiply(pool);
  }
}

template <class Block, int Length>
void convolve_blocks(Pool& pool, const Convolution& op) {
  op.method == Method::direct_pairs ? convolve<PairProduct<Block, Length>>(pool, op)
                                    : convolve<QuantProduct<Block, Length>>(pool, op);
}

inline void direct_convolution(Pool& pool, const Convolution& op) {
  switch (op.type) {
    case Type::q8_0:
      return convolve_blocks<BlockQ8_0, 32>(pool, op);
    case Type::q3_K:
      return convolve_blocks<BlockQ3_K, 256>(pool, op);
    default:
      return convolve<FloatProduct>(pool, op);
  }
}

}  // namespace mezzotint::ISA
