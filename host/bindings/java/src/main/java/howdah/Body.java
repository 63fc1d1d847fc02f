package howdah;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.util.Objects;

/** The body of a task's last message. */
class Body extends InputStream {
    private final Task task;
    private final ByteBuffer buffer;
    private boolean hasEnded;
    private volatile boolean isClosed;

    Body(Task task, ByteBuffer buffer) {
        this.task = task;
        this.buffer = buffer.limit(0);
    }

    @Override
    public int read() throws IOException {
        return fill() ? Byte.toUnsignedInt(buffer.get()) : -1;
    }

    @Override
    public int read(byte[] bytes, int offset, int length) throws IOException {
        Objects.checkFromIndexSize(offset, length, bytes.length);
        if (length == 0) {
            return 0;
        }
        if (!fill()) {
            return -1;
        }
        int size = Math.min(length, buffer.remaining());
        buffer.get(bytes, offset, size);
        return size;
    }

    /** The inherited one writes 8 KiB at a time. */
    @Override
    public long transferTo(OutputStream out) throws IOException {
        byte[] chunk = {};
        long total = 0;
        while (fill()) {
            if (chunk.length < buffer.remaining()) {
                chunk = new byte[buffer.remaining()];
            }
            int size = read(chunk);
            out.write(chunk, 0, size);
            total += size;
        }
        return total;
    }

    @Override
    public int available() {
        return isClosed ? 0 : buffer.remaining();
    }

    @Override
    public void close() {
        isClosed = true;
    }

    /** Called when the last byte has been read. */
    void onEnd() {}

    private boolean fill() throws IOException {
        if (isClosed) {
            throw new IOException("the body is closed");
        }
        if (!buffer.hasRemaining() && !hasEnded) {
            try {
                task.read(buffer);
                if (!buffer.hasRemaining()) {
                    onEnd();
                    hasEnded = true;
                }
            } catch (HowdahException failure) {
                throw new IOException(failure.getMessage(), failure);
            }
        }
        return !hasEnded;
    }
}
