package servers;

import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.CommonConfigurationKeys;
import org.apache.hadoop.ha.HAServiceProtocol;
import org.apache.hadoop.ha.HAServiceProtocol.HAServiceState;
import org.apache.hadoop.ha.HAServiceProtocol.RequestSource;
import org.apache.hadoop.ha.HAServiceProtocol.StateChangeRequestInfo;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.tools.NNHAServiceTarget;

/** Makes the other NameNode active, or nn1 if neither is, and prints its name. */
public final class Failover {
    private static final int TIMEOUT_MS = 60_000;

    public static void main(String[] arguments) throws IOException {
        var request = new StateChangeRequestInfo(RequestSource.REQUEST_BY_USER);
        boolean first = namenode("nn1").getServiceStatus().getState() == HAServiceState.ACTIVE;
        String next = first ? "nn2" : "nn1";
        namenode(first ? "nn1" : "nn2").transitionToStandby(request);
        namenode(next).transitionToActive(request);
        System.out.println(next);
    }

    private static HAServiceProtocol namenode(String name) throws IOException {
        Configuration conf = new HdfsConfiguration();
        conf.set(
                CommonConfigurationKeys.HADOOP_SECURITY_SERVICE_USER_NAME_KEY,
                conf.get("dfs.namenode.kerberos.principal"));
        var target = new NNHAServiceTarget(conf, conf.get("dfs.nameservices"), name);
        return target.getProxy(conf, TIMEOUT_MS);
    }
}
