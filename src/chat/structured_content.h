// Some templates read a content that is a list of text parts, or a tool's object. Others fail, leave it out
// or print the list as Python would, and only trying tells.
#pragma once

#include <functional>

#include "chat/request.h"

namespace quern {

// Renders the request with these contents in place of its strings.
using RenderWith = std::function<MarkedText(const Contents&)>;

// Those of the request's structured contents that the template shows whole, which is decided for each role.
// An object that it does not show is Code::invalid_argument, since no string stands for that.
Contents contents_for_template(const ChatRequest& request, const RenderWith& render);

}  // namespace quern
