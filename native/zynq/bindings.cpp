#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string_view.h>

#include "matmul.h"

namespace nb = nanobind;

template <typename Half, size_t kRank>
using Halves = nb::ndarray<Half, nb::ndim<kRank>, nb::c_contig, nb::device::cpu>;

NB_MODULE(_zynq, module) {
  module.def(
      "matmul",
      [](Halves<const uint16_t, 2> weight, Halves<const uint16_t, 1> bias,
         Halves<const uint16_t, 2> columns, Halves<uint16_t, 2> out, bool transposed,
         std::string_view instruction_set, size_t threads) {
        const size_t m = out.shape(0), n = out.shape(1), k = columns.shape(0);
        if (!m || !n || !k || !threads || bias.size() != m || columns.shape(1) != n ||
            weight.shape(transposed) != m || weight.shape(!transposed) != k) {
          throw nb::value_error("the matmul's shapes do not agree");
        }
        nb::gil_scoped_release unlocked;
        zynq::multiply(
            {weight.data(), bias.data(), columns.data(), out.data(), m, n, k, transposed},
            instruction_set, threads);
      },
      nb::arg("weight"), nb::arg("bias"), nb::arg("columns"), nb::arg("out").noconvert(),
      nb::arg("transposed"), nb::arg("instruction_set"), nb::arg("threads"));
}
