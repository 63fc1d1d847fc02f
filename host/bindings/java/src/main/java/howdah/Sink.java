package howdah;

import com.sun.jna.Memory;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.channels.ReadableByteChannel;

/** A task's input. It goes through native memory, since JNA would copy an array in and out. */
final class Sink extends OutputStream {
    /** The task wants no more input. */
    static final class Unwanted extends IOException {
        private static final long serialVersionUID = 1;
    }

    private static final int FIRST_READ_BYTES = 16 << 10;

    private final Task task;
    private final Memory chunk = new Memory(Task.CHUNK_BYTES);

    Sink(Task task) {
        this.task = task;
    }

    @Override
    public void write(int value) throws IOException {
        write(new byte[] {(byte) value});
    }

    @Override
    public void write(byte[] bytes, int offset, int length) throws IOException {
        for (int sent = 0; sent < length; ) {
            int size = Math.min(length - sent, Task.CHUNK_BYTES);
            chunk.write(0, bytes, offset + sent, size);
            send(size);
            sent += size;
        }
    }

    void writeAll(InputStream stream) throws IOException {
        byte[] buffer = new byte[FIRST_READ_BYTES];
        for (int length; (length = stream.read(buffer)) >= 0; ) {
            write(buffer, 0, length);
            // Most messages to a handle are small, so only a stream that fills it gets a large one.
            if (length == buffer.length && length < Task.CHUNK_BYTES) {
                buffer = new byte[4 * length];
            }
        }
    }

    void writeAll(ReadableByteChannel channel) throws IOException {
        ByteBuffer buffer = chunk.getByteBuffer(0, Task.CHUNK_BYTES);
        while (channel.read(buffer.clear()) >= 0) {
            send(buffer.position());
        }
    }

    @Override
    public void close() {
        if (chunk.valid()) {
            chunk.close();
        }
    }

    private void send(int length) throws Unwanted {
        if (!task.write(chunk, length)) {
            throw new Unwanted();
        }
    }
}
