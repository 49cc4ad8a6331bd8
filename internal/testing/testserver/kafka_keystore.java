import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyFactory;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.Base64;

/**
 * Writes a keystore for old brokers, which read no PEM. The arguments are the certificate's file, the key's file,
 * the keystore's file and its password.
 */
class Keystore {
    public static void main(String[] arguments) throws Exception {
        var certificate = CertificateFactory.getInstance("X.509").generateCertificate(Files.newInputStream(Path.of(arguments[0])));
        var encoded = Base64.getMimeDecoder().decode(Files.readString(Path.of(arguments[1])).replaceAll("-----.*-----", ""));
        var key = KeyFactory.getInstance("EC").generatePrivate(new PKCS8EncodedKeySpec(encoded));
        var password = arguments[3].toCharArray();
        var store = KeyStore.getInstance("JKS");
        store.load(null, null);
        store.setKeyEntry("broker", key, password, new Certificate[] {certificate});
        try (var file = Files.newOutputStream(Path.of(arguments[2]))) {
            store.store(file, password);
        }
    }
}
