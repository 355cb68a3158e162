/* Reads OpenTelemetry's thread context record, which a native library keeps in thread-local storage. */
#pragma once
#include "objects.h"

/* Appends the thread's trace id or its span id, as an int. Returns false if the thread has no valid record. */
bool trace_record_copy(struct walker *w, u64 pthread, bool wants_span, struct buffer *out);
