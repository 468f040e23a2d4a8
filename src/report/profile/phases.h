#pragma once

// A decoder's profile is two in one: that of the whole prompt, and that of one later token.

#include "lamina/report_data.h"

namespace lamina {

inline constexpr std::string_view kPrefillPhase = "prefill";
inline constexpr std::string_view kDecodePhase = "decode";

// The bandwidth of `token` is that for all the memory that it goes through.
ProfileReport JoinPhases(ProfileReport prefill, ProfileReport token);

// The rows and totals of one phase, as a profile of their own. It has no timeline.
ProfileReport PhaseOf(const ProfileReport& report, const ProfileReport::Phase& phase);

}  // namespace lamina
