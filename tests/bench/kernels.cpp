// The loops that every element goes through, each over one piece and beside memcpy:
//   cmake --build build --target kernels && build/bin/kernels

#include <benchmark/benchmark.h>
#include <mpi.h>
#include <pnetcdf.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <numeric>
#include <random>
#include <vector>

#include "proto/base/errors.hpp"
#include "proto/base/limits.hpp"
#include "proto/model/elements.hpp"
#include "proto/model/selection.hpp"
#include "server/codec/bit_round.hpp"
#include "server/codec/chunk_codec.hpp"
#include "server/codec/shuffle.hpp"

namespace millrace {
namespace {

using benchmark::State;
using Bytes = std::vector<std::byte>;
namespace codec = server::codec;

constexpr std::uint32_t elements = proto::limits::piece_elements;

// Smooth, with noise in the low bits.
Bytes field(Type type, std::size_t count = elements) {
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> noise(-0.05, 0.05);
  std::vector<double> values(count);
  for (std::size_t i = 0; i < count; ++i) {
    values[i] = 270 + 30 * std::sin(static_cast<double>(i) / 200) + noise(random);
  }
  Bytes bytes(count * size_of(type));
  proto::convert(Type::float64, std::as_bytes(std::span(values)).data(), type, bytes.data(), count,
                 proto::default_fill(type));
  return bytes;
}

template <class Work>
void measure(State& state, std::size_t bytes, Work work) {
  while (state.KeepRunning()) {
    work();
    benchmark::ClobberMemory();
  }
  state.SetBytesProcessed(state.iterations() * static_cast<std::int64_t>(bytes));
}

// One rank's of four.
proto::Selection stretches(std::uint32_t length) {
  proto::SelectionBuilder builder;
  for (std::uint64_t first = 0; first < elements; first += length) {
    builder.add(4 * first, length);
  }
  return std::move(builder).finish();
}

proto::Selection unstructured() {
  std::vector<std::uint32_t> offsets(std::size_t{4} * elements);
  std::iota(offsets.begin(), offsets.end(), 0);
  std::ranges::shuffle(offsets, std::mt19937_64(1));
  offsets.resize(elements);
  return proto::Selection(std::move(offsets));
}

void copy(State& state) {
  const Bytes from = field(Type::float64);
  Bytes to(from.size());
  benchmark::DoNotOptimize(to.data());
  measure(state, from.size(), [&] { std::memcpy(to.data(), from.data(), from.size()); });
}

void pack(State& state, Type type, const proto::Selection& cells) {
  const Bytes buffer = field(type, cells.end());
  Bytes packed(cells.size() * size_of(type));
  measure(state, packed.size(), [&] { cells.gather(buffer.data(), packed.data(), size_of(type)); });
}

void scatter(State& state, Type type, const proto::Selection& cells) {
  const Bytes packed = field(type);
  Bytes buffer(cells.end() * size_of(type));
  measure(state, packed.size(), [&] { cells.scatter(packed.data(), buffer.data(), size_of(type)); });
}

// The swapping is PnetCDF's: once when a write is posted, and back when it ends or is cancelled.
void byte_swap(State& state, Type type, nc_type stored) {
  const auto check = [](int status) {
    if (status != NC_NOERR) {
      proto::fail(ErrorCode::storage, ncmpi_strerror(status));
    }
  };
  const auto path = std::filesystem::temp_directory_path() / proto::concat("millrace-kernels-", ::getpid());
  int file = 0;
  int dimension = 0;
  int variable = 0;
  check(ncmpi_create(MPI_COMM_SELF, path.c_str(), NC_NOCLOBBER, MPI_INFO_NULL, &file));
  check(ncmpi_def_dim(file, "x", elements, &dimension));
  check(ncmpi_def_var(file, "v", stored, 1, &dimension, &variable));
  check(ncmpi_enddef(file));
  Bytes values = field(type);
  measure(state, 2 * values.size(), [&] {
    int request = NC_REQ_NULL;
    check(ncmpi_iput_var(file, variable, values.data(), 0, MPI_DATATYPE_NULL, &request));
    check(ncmpi_cancel(file, 1, &request, nullptr));
  });
  check(ncmpi_close(file));
  std::filesystem::remove(path);
}

void shuffle(State& state, Type type, decltype(codec::shuffle)* kernel) {
  const Bytes from = field(type);
  Bytes to(from.size());
  measure(state, from.size(), [&] { kernel(from, to.data(), size_of(type)); });
}

void convert(State& state, Type from, Type to) {
  const Bytes source = field(from);
  Bytes target(elements * size_of(to));
  const std::string fill = proto::default_fill(to);
  measure(state, source.size(),
          [&] { proto::convert(from, source.data(), to, target.data(), elements, fill); });
}

void bit_round(State& state, Type type) {
  Bytes values = field(type);
  const std::string fill = proto::default_fill(type);
  measure(state, values.size(), [&] { codec::bit_round(type, values, 12, fill); });
}

void code(State& state, Type type, Compression compression, bool decoding) {
  Bytes values = field(type);
  Bytes coded(codec::ChunkCodec::bound(values.size()));
  codec::ChunkCodec coder;
  const std::size_t size = coder.encode(compression, size_of(type), values, coded);
  state.counters["ratio"] = static_cast<double>(size) / static_cast<double>(values.size());
  measure(state, values.size(), [&] {
    if (!decoding) {
      coder.encode(compression, size_of(type), values, coded);
    } else if (!coder.decode(compression, size_of(type), std::span(coded).first(size), values)) {
      proto::fail(ErrorCode::bad_file, "a chunk does not decode");
    }
  });
}

struct NamedSelection {
  const char* name;
  proto::Selection cells;
};

struct NamedCompression {
  const char* name;
  Compression compression;
};

void add_for(Type type, const std::string& suffix) {
  const auto add = [&](const std::string& name, auto kernel, auto... arguments) {
    benchmark::RegisterBenchmark((name + suffix).c_str(), kernel, type, arguments...);
  };
  for (const auto& [name, cells] : {NamedSelection{.name = "block", .cells = stretches(elements)},
                                    {.name = "tile", .cells = stretches(128)},
                                    {.name = "roundrobin", .cells = stretches(1)},
                                    {.name = "random", .cells = unstructured()}}) {
    add(proto::concat("pack/", name), pack, cells);
    add(proto::concat("scatter/", name), scatter, cells);
  }
  add("byte_swap", byte_swap, type == Type::float32 ? NC_FLOAT : NC_DOUBLE);
  add("shuffle", shuffle, codec::shuffle);
  add("unshuffle", shuffle, codec::unshuffle);
  add("convert/to_other_real", convert, type == Type::float32 ? Type::float64 : Type::float32);
  add("convert/to_int", convert, Type::int32);
  add("bit_round", bit_round);
  for (const auto& [name, compression] : {NamedCompression{.name = "deflate:1", .compression = deflate(1)},
                                          {.name = "deflate:6", .compression = deflate(6)},
                                          {.name = "zstd:3", .compression = zstd(3)}}) {
    add(proto::concat("encode/", name), code, compression, false);
    add(proto::concat("decode/", name), code, compression, true);
  }
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) {
    return 2;
  }
  MPI_Init(nullptr, nullptr);
  benchmark::RegisterBenchmark("memcpy", millrace::copy);
  millrace::add_for(millrace::Type::float32, "/float");
  millrace::add_for(millrace::Type::float64, "/double");
  benchmark::RunSpecifiedBenchmarks();
  return MPI_Finalize();
}
