// millrace._native: binds the C++ API call for call. The Python package beside it adds the Python-style
// interface.
#include <pybind11/functional.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "clientlib/python/gil.hpp"
#include "millrace/millrace.hpp"
#include "proto/base/spelling.hpp"
#include "proto/model/elements.hpp"

namespace py = pybind11;

namespace pybind11::detail {

template <>
struct type_caster<millrace::Extents> : list_caster<millrace::Extents, std::int64_t> {};

// Converts a pair of a type's number and a contiguous array. The array is held, not copied, until the call
// returns.
template <class View, int Flags>
class ViewCaster {
 public:
  static constexpr auto name = const_name("tuple[int, numpy.ndarray]");
  template <class>
  using cast_op_type = View;

  bool load(handle source, bool) {
    const auto [type, array] = source.cast<std::pair<std::uint8_t, object>>();
    type_ = millrace::Type{type};
    auto buffer = std::make_unique<Py_buffer>();
    const int status =
        PyObject_GetBuffer(array.ptr(), buffer.get(), PyBUF_FORMAT | PyBUF_C_CONTIGUOUS | Flags);
    if (status != 0) {
      throw error_already_set();
    }
    buffer_ = buffer_info(buffer.release());
    return static_cast<std::size_t>(buffer_.itemsize) == millrace::size_of(type_);
  }

  operator View() const { return {type_, buffer_.ptr, static_cast<std::size_t>(buffer_.size)}; }

 private:
  millrace::Type type_{};
  buffer_info buffer_;
};

template <>
struct type_caster<millrace::Input> : ViewCaster<millrace::Input, 0> {};
template <>
struct type_caster<millrace::Output> : ViewCaster<millrace::Output, PyBUF_WRITABLE> {};

}  // namespace pybind11::detail

namespace millrace {
namespace {

using Released = py::call_guard<python::GilReleased>;
using Hints = std::map<std::string, std::string>;
using Place = std::variant<Slab, std::optional<std::int64_t>>;  // a region, or a record
using Strings = std::vector<std::string>;
using Setting = std::optional<std::string>;

// A file may hold text that is not UTF-8. Such bytes become surrogate escapes, as in Python's own file names.
py::str decoded(std::string_view text) {
  return py::bytes(text.data(), text.size()).attr("decode")("utf-8", "surrogateescape");
}

py::list decoded(const Strings& strings) {
  py::list list;
  for (const std::string& text : strings) {
    list.append(decoded(text));
  }
  return list;
}

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const Error& error) {
    const py::object type = py::module_::import("millrace._errors").attr("Error");
    const py::object message = py::bytes(error.what()).attr("decode")("utf-8", "backslashreplace");
    PyErr_SetObject(type.ptr(), type(static_cast<int>(error.code()), message).ptr());
  }
}

Compression compression_from(std::string_view text, bool shuffle) {
  Compression compression = proto::parse_compression(text);
  compression.shuffle = shuffle;
  return compression;
}

// Without `place`, the rank and the size come from the launcher's environment.
Connection join(const std::string& job, std::optional<std::pair<int, int>> place, const std::string& contact,
                const Setting& staging, const Setting& transport, const Setting& timeout,
                const std::string& save_decompositions, const std::function<void()>& while_waiting) {
  ConnectOptions options{.job = job, .contact = contact, .save_decompositions = save_decompositions};
  if (staging) {
    options.staging = proto::parse_size(*staging);
  }
  if (transport) {
    options.transport = proto::parse_transport(*transport);
  }
  if (timeout) {
    options.timeout = proto::parse_duration(*timeout);
  }
  options.while_waiting = [while_waiting] {
    const python::GilHeld held;
    const int status = PyErr_CheckSignals();
    if (status != 0) {
      throw py::error_already_set();
    }
    if (while_waiting) {
      while_waiting();
    }
  };
  if (place) {
    std::tie(options.rank, options.size) = *place;
  } else {
    options = from_launcher(options);
  }
  const python::GilReleased released;
  return connect(options);
}

// Destroys the connection as a C++ exception would, which does not wait for ranks that may never come.
void abandon(Connection& connection) {
  struct Unwinding {};
  try {
    const Connection leaving = std::move(connection);
    throw Unwinding{};
  } catch (const Unwinding&) {
  }
}

Strings get_strings(const Variable& variable, const Slab& slab, bool all) {
  const python::GilReleased released;
  return all ? variable.get_strings_all(slab) : variable.get_strings(slab);
}

void bind_values(py::module_& module) {
  py::class_<Box>(module, "Box").def(py::init<Extents, Extents, Extents, Extents>());
  py::class_<Slab>(module, "Slab").def(py::init<Extents, Extents, Extents>());
  py::class_<Value>(module, "Value")
      .def_static("of", [](Input values) { return Value(values); })
      .def_static("of_strings", [](const Strings& strings) { return Value(strings); })
      .def("type", [](const Value& value) { return static_cast<int>(value.type()); })
      .def("data", [](const Value& value) { return py::bytes(value.bytes()); });
  module.def("convert", [](Input from, Output to) {
    return proto::convert(from.type, static_cast<const std::byte*>(from.data), to.type,
                          static_cast<std::byte*>(to.data), std::min(from.count, to.count),
                          proto::default_fill(to.type));
  });
}

void bind_metadata(py::module_& module) {
  py::class_<Attributes>(module, "Attributes")
      .def("set_attribute", &Attributes::set_attribute, Released())
      .def("remove_attribute", &Attributes::remove_attribute, Released())
      .def("attribute_names", [](const Attributes& owner) { return decoded(owner.attribute_names()); })
      .def("attribute", &Attributes::attribute);
  py::class_<Group, Attributes>(module, "Group").def("name", [](const Group& group) {
    return decoded(group.name());
  });
  py::class_<Dimension>(module, "Dimension")
      .def("name", [](const Dimension& dimension) { return decoded(dimension.name()); })
      .def("is_unlimited", &Dimension::is_unlimited)
      .def("length", &Dimension::length);
}

void bind_variable(py::module_& module) {
  py::class_<Variable, Attributes>(module, "Variable")
      .def("name", [](const Variable& variable) { return decoded(variable.name()); })
      .def("type", [](const Variable& variable) { return static_cast<int>(variable.type()); })
      .def("dimensions", &Variable::dimensions)
      .def("shape", &Variable::shape)
      .def("has_records", &Variable::has_records)
      .def("fill_value", &Variable::fill_value)
      .def("chunks", &Variable::chunks)
      .def("compression",
           [](const Variable& variable) {
             const auto [codec, level, shuffle] = variable.compression();
             return py::make_tuple(static_cast<int>(codec), level, shuffle);
           })
      .def("keep_bits", &Variable::keep_bits)
      .def("unsupported", &Variable::unsupported)
      .def("set_chunks", &Variable::set_chunks, Released())
      .def(
          "set_compression",
          [](Variable& variable, std::string_view text, bool shuffle) {
            variable.set_compression(compression_from(text, shuffle));
          },
          Released())
      .def("set_keep_bits", &Variable::set_keep_bits, Released())
      .def(
          "write",
          [](Variable& variable, const Decomposition& cells, Input values, const Place& place) {
            std::visit([&](const auto& each) { variable.write(cells, values, each); }, place);
          },
          Released())
      .def(
          "read",
          [](const Variable& variable, const Decomposition& cells, Output values, const Place& place) {
            std::visit([&](const auto& each) { variable.read(cells, values, each); }, place);
          },
          Released())
      .def("count", &Variable::count)
      .def(
          "put",
          [](Variable& variable, Input values, const Slab& slab, bool all) {
            all ? variable.put_all(values, slab) : variable.put(values, slab);
          },
          Released())
      .def(
          "put_strings",
          [](Variable& variable, const Strings& strings, const Slab& slab, bool all) {
            all ? variable.put_all(strings, slab) : variable.put(strings, slab);
          },
          Released())
      .def(
          "get",
          [](const Variable& variable, Output values, const Slab& slab, bool all) {
            all ? variable.get_all(values, slab) : variable.get(values, slab);
          },
          Released())
      .def("get_strings", [](const Variable& variable, const Slab& slab, bool all) {
        return decoded(get_strings(variable, slab, all));
      });
}

void bind_file(py::module_& module) {
  py::class_<Pending>(module, "Pending")
      .def("ready", &Pending::ready)
      .def("wait", &Pending::wait, Released());
  py::class_<File, Attributes>(module, "File")
      .def("format", [](const File& file) { return proto::name_of(file.format()); })
      .def("is_open", &File::is_open)
      .def("add_group", &File::add_group, Released())
      .def(
          "add_dimension",
          [](File& file, std::string_view name, std::optional<std::int64_t> length) {
            return length ? file.add_dimension(name, *length) : file.add_dimension(name, unlimited);
          },
          Released())
      .def(
          "add_variable",
          [](File& file, std::string_view name, std::uint8_t type, const std::vector<Dimension>& dimensions,
             const std::optional<Value>& fill_value, const Extents& chunks, std::string_view compression,
             bool shuffle, int keep_bits) {
            return file.add_variable(name, Type{type}, dimensions,
                                     {.fill_value = fill_value,
                                      .chunks = chunks,
                                      .compression = compression_from(compression, shuffle),
                                      .keep_bits = keep_bits});
          },
          Released())
      .def("groups", &File::groups)
      .def("dimensions", &File::dimensions)
      .def("variables", &File::variables)
      .def("group", &File::group)
      .def("dimension", &File::dimension)
      .def("variable", &File::variable)
      .def("prefetch", &File::prefetch, Released())
      .def("check", &File::check, Released())
      .def("sync_async", &File::sync_async, Released())
      .def("close_async", &File::close_async, Released())
      .def("abandon", &File::abandon, Released());
}

void bind_streams(py::module_& module) {
  const py::class_<Grid> grid(module, "Grid");
  py::class_<Field>(module, "Field")
      .def("set_attribute", &Field::set_attribute)
      .def("wanted", &Field::wanted)
      .def("send", &Field::send, Released());
  py::class_<Streams>(module, "Streams")
      .def("grid", &Streams::grid)
      .def("field", [](Streams& streams, std::string_view name, const Grid& on,
                       std::optional<double> fill_value) { return streams.field(name, on, {fill_value}); })
      .def("static_field",
           [](Streams& streams, std::string_view name, const Grid& on, Input values,
              std::optional<double> fill_value) {
             return streams.static_field(name, on, values, {fill_value});
           })
      .def("coordinate", &Streams::coordinate)
      .def("set_attribute", &Streams::set_attribute)
      .def("advance", &Streams::advance, Released())
      .def("time", &Streams::time)
      .def(
          "checkpoint", [](Streams& streams, std::string_view path) { streams.checkpoint(path); }, Released())
      .def("close", &Streams::close, Released())
      .def("abandon", &Streams::abandon);
}

void bind_connection(py::module_& module) {
  py::class_<Decomposition>(module, "Decomposition")
      .def("local_size", &Decomposition::local_size)
      .def(
          "save", [](const Decomposition& decomposition, std::string_view path) { decomposition.save(path); },
          Released())
      .def("free", &Decomposition::free, Released());
  py::class_<Connection>(module, "Connection")
      .def("rank", &Connection::rank)
      .def("size", &Connection::size)
      .def("aggregators", &Connection::aggregators)
      .def("statistics",
           [](const Connection& io) {
             const Statistics statistics = io.statistics();
             return py::make_tuple(statistics.blocked.count(), statistics.bytes_written,
                                   statistics.bytes_read);
           })
      .def(
          "decompose_indices",
          [](Connection& io, const Extents& shape, Input indices, std::string_view rearranger) {
            return io.decomposition(shape,
                                    std::span(static_cast<const std::int64_t*>(indices.data), indices.count),
                                    {proto::parse_rearranger(rearranger)});
          },
          Released())
      .def(
          "decompose_boxes",
          [](Connection& io, const Extents& shape, const std::vector<Box>& boxes,
             std::string_view rearranger) {
            return io.decomposition(shape, std::span(boxes), {proto::parse_rearranger(rearranger)});
          },
          Released())
      .def(
          "create",
          [](Connection& io, std::string_view path, std::string_view format, bool clobber,
             bool publish_at_sync, const Setting& header_reserve, std::string_view stripe_size,
             std::uint32_t stripe_count, const Hints& hints) {
            const std::uint64_t reserve =
                header_reserve ? proto::parse_size(*header_reserve) : CreateOptions().header_reserve;
            return io.create(path, {.format = proto::parse_format(format),
                                    .clobber = clobber,
                                    .publish_at_sync = publish_at_sync,
                                    .header_reserve = reserve,
                                    .stripe_size = proto::parse_size(stripe_size),
                                    .stripe_count = stripe_count,
                                    .hints = hints});
          },
          Released())
      .def(
          "open",
          [](Connection& io, std::string_view path, bool append, std::string_view stripe_size,
             const Hints& hints, bool read_ahead) {
            const Mode mode = append ? Mode::append : Mode::read;
            return io.open(path, {.mode = mode,
                                  .stripe_size = proto::parse_size(stripe_size),
                                  .hints = hints,
                                  .read_ahead = read_ahead});
          },
          Released())
      .def(
          "streams",
          [](Connection& io, std::string_view path, const std::string& calendar, const std::string& start,
             const std::map<std::string, std::string>& keys, std::string_view restart) {
            return io.streams(path, {.calendar = calendar, .start = start, .keys = keys, .restart = restart});
          },
          Released())
      .def("finish", &Connection::finish, Released())
      .def("abandon", &abandon, Released());
  module.def("connect", &join);
  module.def("fresh_job_id", &fresh_job_id);
}

}  // namespace
}  // namespace millrace

PYBIND11_MODULE(_native, module) {
  module.attr("version") = MILLRACE_PYTHON_VERSION;
  py::register_local_exception_translator(millrace::translate);
  millrace::bind_values(module);
  millrace::bind_metadata(module);
  millrace::bind_variable(module);
  millrace::bind_file(module);
  millrace::bind_streams(module);
  millrace::bind_connection(module);
}
