package bench;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.Path;

/** {@code SyncedWrites URL COUNT}: lines of 100 bytes, each synced to disk by Hadoop's client. */
public final class SyncedWrites {
    private SyncedWrites() {}

    public static void main(String[] args) throws IOException {
        Path path = new Path(args[0]);
        int count = Integer.parseInt(args[1]);
        byte[] line = ("x".repeat(99) + "\n").getBytes(StandardCharsets.US_ASCII);
        try (FSDataOutputStream out = path.getFileSystem(new Configuration()).create(path)) {
            for (int i = 0; i < count; i++) {
                out.write(line);
                out.hsync();
            }
        }
    }
}
