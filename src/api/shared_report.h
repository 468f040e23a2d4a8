#pragma once

#include <memory>

#include "lamina/report.h"

namespace lamina {

// A public report over one of the documents in report/, which its copies share.
template <typename Document>
Report ShareAsReport(Document document, std::string failure = "") {
  auto shared = std::make_shared<const Document>(std::move(document));
  return Report([shared](const RenderOptions& options) { return Render(*shared, options); },
                std::move(failure));
}

// `report`, but with `page`'s HTML.
inline Report WithHtml(const Report& report, const Report& page) {
  return Report([report, page](const RenderOptions& options) {
    return (options.format == Format::kHtml ? page : report).Render(options);
  });
}

}  // namespace lamina
