// A direct convolution's product in 16-bit integers, for processors that cannot multiply bytes.
//
// There Q8_0's scale for every 32 terms costs a sixth of the time. Here a whole piece of a weight's
// row shares one unit, as does the same stretch of a pixel, and the wider integers make up for it.
#pragma once

#include "cpu/kernels/pairs.h"
#include "cpu/kernels/products.h"

namespace mezzotint::ISA {

template <class Block, int Length>
struct PairProduct {
  static constexpr int64_t kBlockLength = Length, kPieceDepth = 2 * kPieceLanes;
  static constexpr bool kJoinsTaps = false;  // a unit belongs to one pixel

  PairProduct(const Convolution& op, int64_t window_values)
      : values(reinterpret_cast<int16_t*>(op.scratch.data)),
        units(reinterpret_cast<float*>(values + window_values)),
        piece_depth(even_piece<PairProduct>(op.source.values.channels)) {}

  void put_zeros(int64_t at, int64_t count) const {
    std::memset(values + at, 0, count * sizeof(int16_t));
    std::memset(units + at / Length, 0, count / Length * sizeof(float));
  }

  // A piece's unit is held where its first block's would be.
  void put_pixel(int64_t at, const Source& source, int64_t y, int64_t x) const {
    alignas(64) float piece[kPieceDepth];
    for (int64_t first = 0; first < source.values.channels; first += piece_depth) {
      const int64_t count = smaller(piece_depth, source.values.channels - first);
      read_pixel(source, y, x, first, count, piece);
      Floats squares[2] = {};
      for (int64_t i = 0; i < count; i += 2 * kLanes) {
        UNROLLED for (int half = 0; half < 2; ++half) {
          const Floats value = load(piece + i + half * kLanes);
          squares[half] = multiply_add(value, value, squares[half]);
        }
      }
      const float norm = __builtin_sqrtf(sum_of_lanes(squares[0] + squares[1]));
      const Floats unit = unit_for(splat(norm), kPairNorm), scale = 1.0f / unit;
      int16_t* const to = values + at + first;
      for (int64_t i = 0; i < count; i += kLanes) {
        store_shorts(to + i,
                     Ints(multiply_add(load(piece + i), scale, splat(kRounder))) << 16 >> 16);
      }
      units[(at + first) / Length] = unit[0];
    }
  }

  // No quant passes 128, so the blocks' scales bound a row's norm. It may be twice kPairNorm.
  template <int Vectors>
  void pack(const Piece& piece, Packed& packed) const {
    const int64_t count = piece.depth / Length;
    const auto stage = [&](const uint8_t* row, int v, int lane, Ints* to) {
      const Block* blocks = reinterpret_cast<const Block*>(row);
      float squares = 0;
      for (int64_t b = 0; b < count; ++b) {
        const float scale = from_half(blocks[b].scale);
        squares += scale * scale;
      }
      const float norm = 128 * __builtin_sqrtf(Length * squares);
      const float unit = unit_for(splat(norm), 2 * kPairNorm)[0], steps = 128 / unit;
      packed.scales[v][lane] = unit;
      for (int64_t b = 0; b < count; ++b) {
        Quant quants[Length];
        const float factor = expand(blocks[b], quants) * steps + kRounder;
        rescale(quants, int16_t(__builtin_bit_cast(int32_t, factor)),
                reinterpret_cast<int16_t*>(to) + b * Length);
      }
    };
    pack_rows<Vectors>(piece, piece.depth / 2, packed.lanes, stage);
  }

  // `multiply` fetches the next tile as it goes.
  void prefetch_window(int64_t at, int64_t) const { prefetch(units + uint64_t(at) / Length, 1); }

  template <int Vectors>
  [[gnu::noinline]] void multiply(const int64_t* starts, int64_t at, int64_t depth,
                                  const Packed& packed, Floats* sums) const {
    const float* rows[kTileRows];
    UNROLLED for (int r = 0; r < kTileRows; ++r) {
      rows[r] = reinterpret_cast<const float*>(values + starts[r] + at);
    }
    const int64_t ahead = (starts[kTileRows] - starts[0]) / 2;
    const Ints* weights = packed.lanes;
    Ints tile[kTileRows][Vectors] = {};
    for (int64_t line = 0; line < depth / 2; line += kLineWords) {
      _Pragma("GCC unroll 16") for (int k = 0; k < kLineWords; ++k) {
        if (k % 2 == 0 && k / 2 < kTileRows) __builtin_prefetch(rows[k / 2] + line + ahead);
        accumulate_step(tile, rows, line + k, [&](int v) INLINED { return weights[v]; });
        weights += Vectors;
      }
    }
    for_tile<Vectors>([&](int r, int v) INLINED {
      const Floats unit = packed.scales[v] * units[uint64_t(starts[r] + at) / Length];
      sums[r * Vectors + v] = multiply_add(to_floats(tile[r][v]), unit, sums[r * Vectors + v]);
    });
  }

  int16_t* values;
  float* units;
  int64_t piece_depth;

 private:
  static constexpr int kLineWords = 16;

  // to = quants * factor / 128, rounded. Compilers know this form as one instruction.
  static void rescale(const Quant (&quants)[Length], int16_t factor, int16_t* __restrict to) {
    for (int i = 0; i < Length; ++i) {
      to[i] = int16_t(((int16_t(quants[i] * 256) * factor >> 14) + 1) >> 1);
    }
  }
};

}  // namespace mezzotint::ISA
