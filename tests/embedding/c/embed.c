/* embed ARCHIVE FOLDER: uses the C library well and badly. FOLDER is empty, and both are absolute. */
#define _POSIX_C_SOURCE 200809L

#include <dirent.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "howdah.h"

#define FOR_EVER (-1)
#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition, ""))
#define SUCCEEDS(call) expect_success(__LINE__, (call))
#define FAILS(kind, call) expect_error(__LINE__, "\"error\":\"" kind "\"", (call))
#define FAILS_SAYING(text, call) expect_error(__LINE__, text, (call))

static const char *archive, *folder;

static void fail(int line, const char *what, const char *detail) {
    fprintf(stderr, "embed.c:%d: %s %s\n", line, what, detail);
    exit(1);
}

static void expect_success(int line, char *error) {
    if (error) fail(line, "unexpected error", error);
}

static void expect_error(int line, const char *text, char *error) {
    if (!error || !strstr(error, text)) fail(line, text, error ? error : "but it succeeded");
    howdah_free(error);
}

/* The result lasts until the next call. */
__attribute__((format(printf, 1, 2))) static const char *format(const char *pattern, ...) {
    static char text[8192];
    va_list arguments;
    va_start(arguments, pattern);
    int length = vsnprintf(text, sizeof text, pattern, arguments);
    va_end(arguments);
    CHECK(length >= 0 && (size_t)length < sizeof text);
    return text;
}

/* Staged files count too. */
static int count_entries(const char *name) {
    DIR *listing = opendir(format("%s/%s", folder, name));
    int count = 0;
    if (!listing) return 0;
    while (readdir(listing)) count++;
    closedir(listing);
    return count - 2;
}

static bool file_holds(const char *name, const char *expected) {
    char content[256] = {0};
    FILE *file = fopen(format("%s/%s", folder, name), "rb");
    if (!file) return false;
    size_t length = fread(content, 1, sizeof content - 1, file);
    fclose(file);
    return length == strlen(expected) && strcmp(content, expected) == 0;
}

static void expect_event(uint64_t task, const char *text) {
    char *event = NULL;
    SUCCEEDS(howdah_next(task, FOR_EVER, &event));
    if (!strstr(event, text)) fail(__LINE__, text, event);
    howdah_free(event);
}

static void write_text(uint64_t task, const char *text) {
    bool taken = false;
    SUCCEEDS(howdah_write(task, (const uint8_t *)text, strlen(text), FOR_EVER, &taken));
    CHECK(taken);
}

static uint64_t start_writer(uint64_t host, const char *name) {
    uint64_t task;
    const char *request = format("{\"input\": true, \"pipeline\": {\"steps\": ["
                                 "{\"use\": \"writer\", \"with\": {\"file\": \"file://%s/%s\"}}]}}",
                                 folder, name);
    SUCCEEDS(howdah_job(host, request, &task));
    return task;
}

static void unpacks_an_archive(uint64_t host) {
    uint64_t task;
    char *report = NULL;
    const char *request = format(
        "{\"pipeline\": {\"steps\": ["
        "{\"use\": \"zip-reader\", \"with\": {\"file\": \"file://%s\", \"file-filter\": \"*.csv\"}},"
        "{\"use\": \"writer\", \"with\": {\"directory\": \"file://%s/unpacked\"}}]}}",
        archive, folder);
    SUCCEEDS(howdah_job(host, request, &task));
    expect_event(task, "unpacked/orders/2027-01-02.csv");
    expect_event(task, "\"end\"");
    SUCCEEDS(howdah_progress(task, &report));
    CHECK(strstr(report, "files_done"));
    howdah_free(report);
    SUCCEEDS(howdah_close(task));
    CHECK(count_entries("unpacked") == 1 && count_entries("unpacked/orders") == 2);
}

static void reads_a_body_in_small_pieces(uint64_t host) {
    uint64_t task;
    uint8_t *piece = malloc(7);
    ptrdiff_t length, total = 0;
    const char *request = format("{\"pipeline\": {\"steps\": [{\"use\": \"zip-reader\", \"with\": "
                                 "{\"file\": \"file://%s\", \"file-filter\": \"README.txt\"}}]}}",
                                 archive);
    SUCCEEDS(howdah_job(host, request, &task));
    expect_event(task, "\"content-length\":41");
    do {
        SUCCEEDS(howdah_read(task, piece, 7, FOR_EVER, &length));
        total += length;
    } while (length > 0);
    CHECK(total == 41);
    expect_event(task, "\"end\"");
    SUCCEEDS(howdah_close(task));
    free(piece);
}

static void writes_its_input(uint64_t host) {
    char *event = NULL;
    uint64_t task = start_writer(host, "written/whole.txt");
    write_text(task, "one, ");
    SUCCEEDS(howdah_next(task, 1, &event));
    CHECK(event == NULL);
    write_text(task, "two");
    SUCCEEDS(howdah_end_input(task, NULL));
    expect_event(task, "\"bytes\":8");
    expect_event(task, "\"end\"");
    SUCCEEDS(howdah_close(task));
    CHECK(file_holds("written/whole.txt", "one, two"));
}

static void keeps_a_rolling_file(uint64_t host) {
    uint64_t handle, write;
    const char *request = format("{\"callbacks\": [\"landed\"], \"settings\": "
                                 "{\"file\": \"file://%s/events.log\", \"write-as\": \"text\"}}",
                                 folder);
    SUCCEEDS(howdah_handle(host, request, &handle));
    expect_event(handle, "\"opened\"");
    SUCCEEDS(howdah_handle_write(handle, "{\"async\": true, \"callback\": \"landed\"}", &write));
    write_text(write, "one");
    SUCCEEDS(howdah_end_input(write, NULL));
    expect_event(write, "\"submitted\"");
    SUCCEEDS(howdah_close(write));
    expect_event(handle, "\"callback\":\"landed\"");
    SUCCEEDS(howdah_end_input(handle, NULL));
    expect_event(handle, "\"file\"");
    expect_event(handle, "\"end\"");
    SUCCEEDS(howdah_close(handle));
    CHECK(file_holds("events.log", "one\n"));
    FAILS("invalid", howdah_handle_write(handle, "{}", &write));
}

static uint64_t start_half_a_file(uint64_t host) {
    /* Large, since a small body is not staged until it is complete. */
    static const uint8_t half[1 << 20];
    bool taken;
    uint64_t task = start_writer(host, "broken/half.txt");
    SUCCEEDS(howdah_write(task, half, sizeof half, FOR_EVER, &taken));
    while (count_entries("broken") == 0) {
        char *event = NULL;
        SUCCEEDS(howdah_next(task, 10, &event));
        CHECK(event == NULL);
    }
    return task;
}

static void publishes_nothing_of_unfinished_input(uint64_t host) {
    char *event = NULL;
    uint64_t task = start_half_a_file(host);
    SUCCEEDS(howdah_end_input(task, "the source broke"));
    FAILS_SAYING("the source broke", howdah_next(task, FOR_EVER, &event));
    SUCCEEDS(howdah_close(task));
    CHECK(count_entries("broken") == 0);

    task = start_half_a_file(host);
    SUCCEEDS(howdah_cancel(task));
    FAILS("cancelled", howdah_next(task, FOR_EVER, &event));
    SUCCEEDS(howdah_close(task));
    CHECK(count_entries("broken") == 0);

    SUCCEEDS(howdah_close(start_half_a_file(host)));
    CHECK(count_entries("broken") == 0);
}

static void refuses_null_pointers(uint64_t host) {
    uint64_t id, task = start_writer(host, "broken/null.txt");
    uint8_t byte = 0;
    ptrdiff_t length;
    bool taken;
    howdah_free(NULL);
    FAILS("invalid", howdah_open(NULL, &id));
    FAILS("invalid", howdah_open("{}", NULL));
    FAILS("invalid", howdah_job(host, NULL, &id));
    FAILS("invalid", howdah_plugins(host, NULL, &id));
    FAILS("invalid", howdah_plugins(host, "{}", NULL));
    FAILS("invalid", howdah_suggest(host, NULL, &id));
    FAILS("invalid", howdah_handle(host, NULL, &id));
    FAILS("invalid", howdah_handle_write(task, NULL, &id));
    FAILS("invalid", howdah_write(task, NULL, 1, 0, &taken));
    FAILS("invalid", howdah_write(task, &byte, 1, 0, NULL));
    FAILS("invalid", howdah_next(task, 0, NULL));
    FAILS("invalid", howdah_read(task, NULL, 1, 0, &length));
    FAILS("invalid", howdah_read(task, &byte, 1, 0, NULL));
    FAILS("invalid", howdah_progress(task, NULL));
    SUCCEEDS(howdah_close(task));
    CHECK(count_entries("broken") == 0);
}

/* A request can be refused at once, or as the outcome of its task. */
static char *outcome_of_job(uint64_t host, const char *request) {
    uint64_t task;
    char *event = NULL, *error = howdah_job(host, request, &task);
    if (error) return error;
    error = howdah_next(task, FOR_EVER, &event);
    howdah_free(event);
    SUCCEEDS(howdah_close(task));
    return error;
}

static void refuses_bad_requests(uint64_t host) {
    uint64_t id;
    FAILS("invalid", howdah_open("{", &id));
    FAILS("invalid", howdah_open("{\"config\": \"no-such-key = 1\"}", &id));
    FAILS("invalid", outcome_of_job(host, ""));
    FAILS("invalid", outcome_of_job(host, "[1"));
    FAILS("invalid", outcome_of_job(host, "{}"));
    FAILS("invalid", outcome_of_job(host, "{\"pipeline\": \"\xff\xfe\"}"));
    FAILS("invalid", outcome_of_job(host, "{\"pipeline\": {\"steps\": [{\"use\": \"writer\", "
                                          "\"with\": {\"no-such-setting\": 1}}]}}"));
}

static void refuses_id(uint64_t id) {
    uint64_t task;
    uint8_t byte = 0;
    ptrdiff_t length;
    bool taken;
    char *text = NULL;
    FAILS("invalid", howdah_plugins(id, "{}", &task));
    FAILS("invalid", howdah_handle_write(id, "{}", &task));
    FAILS("invalid", howdah_write(id, &byte, 1, 0, &taken));
    FAILS("invalid", howdah_end_input(id, NULL));
    FAILS("invalid", howdah_next(id, 0, &text));
    FAILS("invalid", howdah_read(id, &byte, 1, 0, &length));
    FAILS("invalid", howdah_progress(id, &text));
    FAILS("invalid", howdah_cancel(id));
    FAILS("invalid", howdah_close(id));
}

static void closes_its_tasks_with_the_host(uint64_t host) {
    char *event = NULL;
    uint64_t other, task = start_half_a_file(host);
    FAILS("invalid", howdah_next(host, 0, &event));
    FAILS("invalid", howdah_plugins(task, "{}", &other));
    SUCCEEDS(howdah_close(host));
    CHECK(count_entries("broken") == 0);
    refuses_id(task);
    refuses_id(host);
}

int main(int count, char **arguments) {
    uint64_t host;
    CHECK(count == 3);
    archive = arguments[1];
    folder = arguments[2];
    CHECK(strchr(howdah_version(), '.'));
    SUCCEEDS(howdah_open("{}", &host));
    unpacks_an_archive(host);
    reads_a_body_in_small_pieces(host);
    writes_its_input(host);
    keeps_a_rolling_file(host);
    publishes_nothing_of_unfinished_input(host);
    refuses_null_pointers(host);
    refuses_bad_requests(host);
    refuses_id(0);
    refuses_id(UINT64_MAX);
    closes_its_tasks_with_the_host(host);
    return 0;
}
