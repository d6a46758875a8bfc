// Ranks that each write a file of their own, in local jobs.
#pragma once

namespace millrace::test {

// Throws unless, from many seeds, an aggregator that is no rank's home has no step, and gets no more messages
// for large files than for small ones; and unless the closes keep the rule for the background.
void check_own_files();

}  // namespace millrace::test
