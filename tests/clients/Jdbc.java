import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.HexFormat;
import org.postgresql.PGResultSetMetaData;

/** Runs server-side prepared statements with binary results, and prints a line for each day. */
final class Jdbc {
    private Jdbc() {}

    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0]);
                PreparedStatement count = connection.prepareStatement(
                        "SELECT count(DISTINCT id), uniq(id), rb_build_agg(id)::bytea,"
                                + " tally.sketch_build_agg(id)::bytea, rb_build_agg(id) FROM visits WHERE day <= ?");
                PreparedStatement read = connection.prepareStatement(
                        "SELECT rb_cardinality(?::roaringbitmap), tally.sketch_cardinality(?::tally.sketch),"
                                + " rb_cardinality(?::roaringbitmap)");
                PreparedStatement load = connection.prepareStatement(
                        "CALL tally.overwrite_partitions(?::regclass, ?)")) {
            for (int day = 0; day < 10; day++) {
                load.setString(1, "visits");
                load.setString(2, "SELECT * FROM source WHERE day = " + day);
                load.execute();

                count.setInt(1, day);
                ResultSet counts = count.executeQuery();
                counts.next();
                read.setBytes(1, counts.getBytes(3));
                read.setBytes(2, counts.getBytes(4));
                read.setString(3, counts.getString(5));
                ResultSet sizes = read.executeQuery();
                sizes.next();

                int format = counts.getMetaData().unwrap(PGResultSetMetaData.class).getFormat(3);
                System.out.printf("%d|%d|%d|%d|%d|%s|%d%n",
                        counts.getLong(1), counts.getLong(2), sizes.getLong(1), sizes.getLong(2), sizes.getLong(3),
                        HexFormat.of().formatHex(counts.getBytes(3)), format);
            }
        }
    }
}
