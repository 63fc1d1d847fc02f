package howdah;

import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStreamWriter;
import java.io.Reader;
import java.io.StringReader;
import java.io.UncheckedIOException;
import java.io.Writer;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Objects;

/**
 * The data for a job or for a write to a handle. Text is sent as UTF-8.
 *
 * <p>If a source throws, nothing of it is published and the caller gets that exception, in an
 * {@link UncheckedIOException} if it is an {@link IOException}.
 */
public final class Input {
    private static final int TEXT_BUFFER_BYTES = 64 << 10;

    private interface Source {
        void writeTo(Sink sink) throws IOException;
    }

    private final Source source;
    private final Path localFile;

    private Input(Source source, Path localFile) {
        this.source = source;
        this.localFile = localFile;
    }

    /**
     * {@return bytes in memory}
     *
     * @param bytes not copied, so they must not change until the call that takes them has ended
     */
    public static Input of(byte[] bytes) {
        Objects.requireNonNull(bytes);
        return new Input(sink -> sink.write(bytes), null);
    }

    /**
     * {@return the rest of a stream}
     *
     * @param stream read once, and left open
     */
    public static Input of(InputStream stream) {
        Objects.requireNonNull(stream);
        return new Input(sink -> sink.writeAll(stream), null);
    }

    /**
     * {@return text in memory}
     *
     * @param text the data itself, not the name of a file
     */
    public static Input of(String text) {
        Objects.requireNonNull(text);
        return new Input(sink -> encode(new StringReader(text), sink), null);
    }

    /**
     * {@return the rest of a reader}
     *
     * @param reader read once, and left open
     */
    public static Input of(Reader reader) {
        Objects.requireNonNull(reader);
        return new Input(sink -> encode(reader, sink), null);
    }

    /**
     * {@return the content of a file}
     *
     * @param file on any file system of this JVM
     */
    public static Input of(Path file) {
        if (file.getFileSystem() != FileSystems.getDefault()) {
            return new Input(sink -> {
                try (InputStream stream = Files.newInputStream(file)) {
                    sink.writeAll(stream);
                }
            }, null);
        }
        return new Input(sink -> {
            try (FileChannel channel = FileChannel.open(file)) {
                sink.writeAll(channel);
            }
        }, file);
    }

    /** Null unless this is a file that the library can open by name. */
    String localFilePath() {
        return localFile == null ? null : localFile.toAbsolutePath().toString();
    }

    /** Writes until the source ends or the task wants no more. The caller ends the input. */
    void writeTo(Task task) {
        try (Sink sink = new Sink(task)) {
            source.writeTo(sink);
        } catch (Sink.Unwanted unwanted) {
            // The task's outcome tells why.
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    private static void encode(Reader reader, Sink sink) throws IOException {
        // A new encoder refuses half a surrogate pair, where a Charset would write a question mark.
        Writer writer = new OutputStreamWriter(
                new BufferedOutputStream(sink, TEXT_BUFFER_BYTES),
                StandardCharsets.UTF_8.newEncoder());
        reader.transferTo(writer);
        writer.close();
    }
}
