#include "proto/wire/conversions.hpp"

namespace millrace::proto {
namespace {

void fill(const Error& error, wire::Error* out) {
  out->set_code(number_of(error.code()));
  out->set_text(error.what());
}

void fill(Position position, wire::Position* out) {
  out->set_call(position.call);
  out->set_round(position.round);
}

void fill(const JobLimits& job_limits, wire::JobLimits* out) {
  out->set_share(job_limits.share);
  out->set_round_elements(job_limits.round_elements);
  out->set_window(job_limits.window);
  out->set_root_window(job_limits.root_window);
  out->set_stripe_size(job_limits.stripe_size);
  out->set_rearranger(number_of(job_limits.rearranger));
}

void fill(const Hello& hello, wire::Hello* out) {
  out->set_role(number_of(hello.role));
  out->set_rank(hello.rank);
  out->set_machine(hello.machine);
  out->set_pid(hello.pid);
  if (hello.staging_descriptor) {
    out->set_staging_descriptor(*hello.staging_descriptor);
  }
  out->set_staging_inode(hello.staging_inode);
}

void fill(const Join& join, wire::Join* out) {
  out->set_name(join.name);
  out->set_rank(join.rank);
  out->set_size(join.size);
  out->set_connection(join.connection);
  out->set_staging(join.staging);
}

void fill(const Admit& admit, wire::Admit* out) {
  out->set_name(admit.name);
  out->set_size(admit.size);
  fill(admit.job_limits, out->mutable_job_limits());
}

void fill(const Registration& registration, wire::Registration* out) {
  out->set_connection(registration.connection);
  out->set_rank(registration.rank);
  fill(registration.job_limits, out->mutable_job_limits());
  if (registration.refusal) {
    fill(*registration.refusal, out->mutable_refusal());
  }
}

void fill(const Calls& calls, wire::Calls* out) {
  for (const Call& call : calls.calls) {
    store(call, out->add_calls());
  }
}

void fill(const MapPart& part, wire::MapPart* out) {
  for (const Segment& segment : part.segments) {
    wire::Segment* stored = out->add_segments();
    stored->set_rank(segment.rank);
    stored->set_index(segment.index);
    stored->set_round(segment.round);
    stored->set_owner(segment.owner);
    for (const Run& run : segment.cells.runs()) {
      stored->add_runs(run.start);
      stored->add_runs(run.stride);
      stored->add_runs(run.length);
      stored->add_runs(run.repeats);
    }
    store(segment.cells.offsets(), stored->mutable_offsets());
  }
}

void fill(const Access& access, wire::Access* out) {
  out->set_kind(number_of(access.kind));
  store(GetAll{access.file, access.variable, access.slab}, out->mutable_region());
  out->set_values(access.values);
  if (access.reason) {
    fill(*access.reason, out->mutable_reason());
  }
  out->set_rank(access.rank);
  out->set_home(access.home);
  out->set_after(access.after);
  out->set_bytes(access.bytes);
  out->set_merged(access.merged);
}

void fill(const Answer& answer, wire::Answer* out) {
  out->set_rank(answer.rank);
  if (answer.error) {
    fill(*answer.error, out->mutable_error());
  }
}

void fill(const Batch& batch, wire::Batch* out) {
  out->set_kind(number_of(batch.kind));
  out->set_staged(batch.staged);
  out->set_number(batch.number);
  for (const Piece& piece : batch.pieces) {
    out->add_fingerprints(piece.fingerprint);
    out->add_pieces(piece.position.call);
    out->add_pieces(piece.position.round);
    out->add_pieces(piece.segment);
    out->add_pieces(piece.bytes);
    out->add_pieces(piece.offset);
  }
}

void fill(const Credit& credit, wire::Credit* out) {
  fill(credit.limit, out->mutable_limit());
  out->set_executed(credit.executed);
}

void fill(const Outcome& outcome, wire::Outcome* out) {
  out->set_call(outcome.call);
  if (outcome.error) {
    fill(*outcome.error, out->mutable_error());
  }
  out->set_subset(outcome.subset);
  store(outcome.lengths, out->mutable_lengths());
  out->set_most_rank_elements(outcome.most_rank_elements);
  out->set_bytes_to_follow(outcome.bytes_to_follow);
}

void fill(const Rewritten& rewritten, wire::Rewritten* out) {
  out->set_file(index_of(rewritten.file));
  out->set_executed(rewritten.executed);
}

void fill(const Step& step, wire::Step* out) {
  fill(step.limit, out->mutable_limit());
  for (const Access& access : step.accesses) {
    fill(access, out->add_accesses());
  }
  if (step.abort) {
    fill(*step.abort, out->mutable_abort());
  }
}

void fill(const Progress& progress, wire::Progress* out) {
  fill(progress.ready, out->mutable_ready());
  fill(progress.retired, out->mutable_retired());
  out->set_steps(progress.steps);
  out->set_frozen(progress.frozen);
}

void fill(const Footprint& footprint, wire::Footprint* out) {
  out->set_decomposition(index_of(footprint.decomposition));
  out->set_rounds(footprint.rounds);
  out->set_writing(footprint.writing);
  out->set_reading(footprint.reading);
}

void fill(const End& end, wire::End* out) {
  if (end.error) {
    fill(*end.error, out->mutable_error());
  }
}

void fill(const Timesheet& timesheet, wire::Timesheet* out) {
  out->set_connected_us(timesheet.connected_us);
  out->set_blocked_us(timesheet.blocked_us);
  out->set_staging_us(timesheet.staging_us);
  out->set_results_us(timesheet.results_us);
  out->set_jobs(timesheet.jobs);
}

void fill(const Body& body, wire::Message* out) {
  std::visit(
      Overloaded{
          [&](const Hello& in) { fill(in, out->mutable_hello()); },
          [&](const Attached& in) { out->set_attached(in.shared); },
          [&](const Join& in) { fill(in, out->mutable_join()); },
          [&](const Admit& in) { fill(in, out->mutable_admit()); },
          [&](const Registration& in) { fill(in, out->mutable_registration()); },
          [&](const Assembled& in) { out->set_assembled(in.least_staging); },
          [&](const Calls& in) { fill(in, out->mutable_calls()); },
          [&](const Fingerprints& in) { store(in.values, out->mutable_fingerprints()->mutable_values()); },
          [&](const MapPart& in) { fill(in, out->mutable_map_part()); },
          [&](const Access& in) { fill(in, out->mutable_access()); },
          [&](const Answer& in) { fill(in, out->mutable_answer()); },
          [&](const Batch& in) { fill(in, out->mutable_batch()); },
          [&](const Release& in) { store(in.batches, out->mutable_release()->mutable_batches()); },
          [&](const CreditWanted& in) { fill(in.position, out->mutable_credit_wanted()); },
          [&](const Rewritten& in) { fill(in, out->mutable_rewritten()); },
          [&](const Credit& in) { fill(in, out->mutable_credit()); },
          [&](const Outcome& in) { fill(in, out->mutable_outcome()); },
          [&](const Step& in) { fill(in, out->mutable_step()); },
          [&](const Progress& in) { fill(in, out->mutable_progress()); },
          [&](const Footprint& in) { fill(in, out->mutable_footprint()); },
          [&](const Fault& in) { fill(in.error, out->mutable_fault()); },
          [&](const Freeze&) { out->set_freeze(true); },
          [&](const Resume&) { out->set_resume(true); },
          [&](const End& in) { fill(in, out->mutable_end()); },
          [&](const Goodbye& in) {
            out->set_goodbye(in.complete);
            fill(in.timesheet, out->mutable_timesheet());
            fill(in.program, out->mutable_program());
          },
          [&](const Stop& in) { out->set_stop(in.grace.count()); },
          [&](const Working&) { out->set_working(true); },
          [&](const Exit&) { out->set_exit(true); },
          [&](const Status&) { out->set_status(true); }},
      body);
}

}  // namespace

std::string encode(const Header& header) {
  wire::Envelope out;
  out.set_version(protocol_version);
  out.set_number(header.number);
  out.set_received(header.received);
  out.set_sent(header.sent);
  out.set_prompt(header.prompt);
  out.set_resend(header.resend);
  if (header.refusal) {
    out.set_refusal(*header.refusal);
  }
  return out.SerializeAsString();
}

std::string encode(const Message& message) {
  wire::Envelope envelope;
  wire::Message* out = envelope.add_messages();
  out->set_job(index_of(message.job));
  out->set_has_payload(!message.payload.view.empty());
  if (message.home) {
    out->set_home(*message.home);
  }
  fill(message.body, out);
  return envelope.SerializeAsString();
}

std::string encode(const MapPart& part) {
  wire::MapPart out;
  fill(part, &out);
  return out.SerializeAsString();
}

}  // namespace millrace::proto
