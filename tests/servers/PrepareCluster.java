package servers;

import java.util.Arrays;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.crypto.key.KeyProvider;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;

/** PrepareCluster KEY USER...: a new cluster's folders and zone, in one JVM rather than a dozen. */
public final class PrepareCluster {
    public static void main(String[] arguments) throws Exception {
        Failover.main(new String[0]);
        Configuration conf = new HdfsConfiguration();
        var fs = (DistributedFileSystem) FileSystem.get(conf);

        for (String shared : new String[] {"/tmp", "/zone"}) {
            FileSystem.mkdirs(fs, new Path(shared), new FsPermission((short) 01777));
        }
        for (String user : Arrays.copyOfRange(arguments, 1, arguments.length)) {
            var home = new Path("/user", user);
            fs.mkdirs(home);
            fs.setOwner(home, user, user);
        }
        fs.getKeyProvider().createKey(arguments[0], new KeyProvider.Options(conf));
        fs.createEncryptionZone(new Path("/zone"), arguments[0]);
        fs.provisionEZTrash(new Path("/zone"), new FsPermission((short) 01777));

        // The DataNode takes no blocks until its first heartbeat has reported free space.
        while (fs.getStatus().getRemaining() == 0) {
            Thread.sleep(100);
        }
    }
}
