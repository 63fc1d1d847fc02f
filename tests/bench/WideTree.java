package bench;

import java.util.ArrayList;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** WideTree URL ENTRIES PER-FOLDER: folders of empty files. A folder counts as an entry. */
public final class WideTree {
    public static void main(String[] arguments) throws Exception {
        var top = new Path(arguments[0]);
        int entries = Integer.parseInt(arguments[1]);
        int perFolder = Integer.parseInt(arguments[2]);
        FileSystem fs = top.getFileSystem(new Configuration());

        var tasks = new ArrayList<Callable<Boolean>>();
        for (int n = 0; n < entries; n++) {
            var folder = new Path(top, String.format("folder-%04d", n / perFolder));
            var file = new Path(folder, String.format("part-%07d", n));
            tasks.add(n % perFolder == 0 ? () -> fs.mkdirs(folder) : () -> touch(fs, file));
        }
        // Many at once, so that the NameNode syncs its journal once for many of them.
        var pool = Executors.newFixedThreadPool(64);
        try {
            for (var done : pool.invokeAll(tasks)) {
                done.get();
            }
        } finally {
            pool.shutdown();
        }
    }

    private static boolean touch(FileSystem fs, Path file) throws Exception {
        fs.create(file).close();
        return true;
    }
}
