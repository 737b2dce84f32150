// The frontend's errors, and its hold on the C library's descriptors.
#pragma once
#include <memory>
#include <string>

#include "../backend.h"

namespace hipdnn_frontend {

enum class ErrorCode { OK, INVALID_VALUE, GRAPH_NOT_SUPPORTED, HIPDNN_BACKEND_ERROR };

struct [[nodiscard]] Error {
  ErrorCode code = ErrorCode::OK;
  std::string err_msg;

  bool is_good() const { return code == ErrorCode::OK; }
  bool is_bad() const { return !is_good(); }
  ErrorCode get_code() const { return code; }
  const std::string& get_message() const { return err_msg; }
};

namespace graph::detail {

inline Error error_of(hipdnnStatus_t status) {
  if (status == HIPDNN_STATUS_SUCCESS) return {};
  char message[HIPDNN_ERROR_STRING_MAX_LENGTH];
  hipdnnGetLastErrorString(message, sizeof message);
  if (status == HIPDNN_STATUS_NOT_SUPPORTED) return {ErrorCode::GRAPH_NOT_SUPPORTED, message};
  if (status >= HIPDNN_STATUS_BAD_PARAM && status <= HIPDNN_STATUS_BAD_PARAM_STREAM_MISMATCH)
    return {ErrorCode::INVALID_VALUE, message};
  return {ErrorCode::HIPDNN_BACKEND_ERROR, message};
}

// Descriptor owns one. It keeps the first error of the calls on it, and makes none after that.
class Descriptor {
 public:
  // One that has not been made yet has the reason as its error.
  explicit Descriptor(const char* missing) : error_{ErrorCode::INVALID_VALUE, missing} {}
  explicit Descriptor(hipdnnBackendDescriptorType_t type)
      : Descriptor(made_by([&](hipdnnBackendDescriptor_t* to) { return hipdnnBackendCreateDescriptor(type, to); })) {}

  template <class Make>
  static Descriptor made_by(Make make) {
    hipdnnBackendDescriptor_t raw = nullptr;
    Descriptor made("");
    made.error_ = error_of(make(&raw));
    if (raw) made.owned_.reset(raw, hipdnnBackendDestroyDescriptor);
    return made;
  }

  template <class Function, class... Arguments>
  Descriptor& call(Function function, Arguments... arguments) {
    if (error_.is_good()) error_ = error_of(function(get(), arguments...));
    return *this;
  }

  Descriptor& set(hipdnnBackendAttributeName_t name, hipdnnBackendAttributeType_t type, const void* elements,
                  size_t count = 1) {
    return count ? call(hipdnnBackendSetAttribute, name, type, static_cast<int64_t>(count), elements) : *this;
  }

  Descriptor& set(hipdnnBackendAttributeName_t name, const Descriptor& other) {
    if (error_.is_good()) error_ = other.error_;
    const hipdnnBackendDescriptor_t raw = other.get();
    return set(name, HIPDNN_TYPE_BACKEND_DESCRIPTOR, &raw);
  }

  Descriptor& finalize() { return call(hipdnnBackendFinalize); }
  hipdnnBackendDescriptor_t get() const { return owned_.get(); }
  Error error() const { return error_; }

 private:
  std::shared_ptr<HipdnnBackendDescriptor> owned_;
  Error error_;
};

}  // namespace graph::detail
}  // namespace hipdnn_frontend
