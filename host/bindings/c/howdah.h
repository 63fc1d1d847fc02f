// Howdah's C interface. This file is generated from src/lib.rs.
//
// Errors. A function that returns `char *` returns NULL on success, and else an error as JSON:
// {"error": KIND, "message", "resolution", "step", "original"}. No panic leaves the library.
//
// Ownership. The caller frees each error, event and report with howdah_free, once, and closes each
// id with howdah_close. The library keeps no pointer that it is given. A pointer is either NULL,
// which is an error unless said otherwise, or valid during the call. Text is UTF-8 with a NUL at
// its end. Ids are never used twice, and one that is closed is an error.
//
// Tasks. Work runs in the background, and its outcome comes through howdah_next. Buffers are
// bounded: a job that has output while it takes input needs both to go on. Any function may be
// called from any thread. A negative timeout waits for ever. Do not fork after the first call.

#ifndef HOWDAH_H
#define HOWDAH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version. Do not free it.
const char *howdah_version(void);

// Frees an error, an event or a report. NULL is allowed.
void howdah_free(char *text);

// Makes a host. Keep it: it holds the compiled plugins and the connections.
//
// `options` is {}, {"config-file": PATH} or {"config": TOML or JSON as text}.
char *howdah_open(const char *options, uint64_t *host);

// Starts a job. It ends with {"routed", "discarded", "counts"}.
//
// `request` has "pipeline" (an object, or TOML or JSON as text) or "pipeline-file", and may have
// "params", "tenant", "validate" and "input". With "input": true the task's input is the first
// step's body. With "input": "messages" it is a series of messages, each a line of JSON,
// {"header": {...}, "length": N or null}, and then N bytes of body.
char *howdah_job(uint64_t host, const char *request, uint64_t *task);

// Starts describing the plugins. It ends with {NAME: description}. `request` may have "tenant".
char *howdah_plugins(uint64_t host, const char *request, uint64_t *task);

// Starts listing values for a setting. It ends with a list of text.
//
// `request` has "use" and "setting", and may have "with" and "tenant".
char *howdah_suggest(uint64_t host, const char *request, uint64_t *task);

// Starts a handle: a rolling file that takes writes from its event "opened" on.
//
// `request` has "settings", those of writer.roll, and may have "tenant" and "callbacks", a list
// of names. howdah_end_input(task, NULL) closes the file in good order. A handle that is
// cancelled or closed without that leaves its file for the next open to go on with.
char *howdah_handle(uint64_t host, const char *request, uint64_t *task);

// Starts one write to a handle. It ends with {"status", "message", "id", "error"}.
//
// `request` may have "localFilePath", "writeAs", "encoding", "permissions", "async", "callback"
// and "key". Without "localFilePath" the data is the task's input.
char *howdah_handle_write(uint64_t handle, const char *request, uint64_t *task);

// Adds bytes to a task's input. `*taken` is false if the timeout passed first: call again with
// the same bytes. If the task wants no more, the error's kind is "cancelled", and howdah_next
// tells why.
char *howdah_write(uint64_t task,
                   const uint8_t *bytes,
                   size_t length,
                   int64_t timeout_ms,
                   bool *taken);

// Ends a task's input: as complete if `failure` is NULL, else as failed for that reason, so that
// nothing of it is published.
char *howdah_end_input(uint64_t task, const char *failure);

// Waits for a task's next event, which the caller frees. `*event` is NULL if the timeout passed.
// A task that failed gives its error in place of "end".
//
//   {"message": HEADER, "body": BOOLEAN}   what is unread of the body before is read first
//   {"routed": ERROR}
//   {"opened": true}                       a handle takes writes
//   {"file": HEADER}                       a handle closed a file
//   {"callback": NAME, "reply": REPLY}     counts as made once this is called again
//   {"end": VALUE}                         the last
char *howdah_next(uint64_t task, int64_t timeout_ms, char **event);

// Reads from the body of the last message. `*length` is the number of bytes, 0 at the body's
// end, or -1 if the timeout passed. After an error the body's bytes must not be used.
char *howdah_read(uint64_t task,
                  uint8_t *buffer,
                  size_t capacity,
                  int64_t timeout_ms,
                  ptrdiff_t *length);

// Gives {"files_total", "bytes_total", "files_done", "bytes_done"}, which the caller frees.
char *howdah_progress(uint64_t task, char **report);

// Tells a task to stop, and returns at once.
char *howdah_cancel(uint64_t task);

// Closes a host or a task, with the tasks under it. One that still runs is cancelled, and this
// returns when it has cleaned up.
char *howdah_close(uint64_t id);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* HOWDAH_H */
