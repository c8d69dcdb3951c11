import { isIP } from "node:net";
import { generate } from "selfsigned";

const day = 24 * 60 * 60 * 1000;

/** A server certificate, in PEM, for these IP addresses and DNS names. It is its own CA bundle. */
export async function selfSignedCertificate(hosts: string[]): Promise<{ cert: string; key: string }> {
  if (hosts.length === 0) throw new Error("A certificate needs at least one host.");
  const { cert, private: key } = await generate([{ name: "commonName", value: "knap" }], {
    keyType: "ec", // Made in a millisecond, where RSA takes hundreds.
    algorithm: "sha256",
    notBeforeDate: new Date(Date.now() - day), // The client's clock may be behind.
    notAfterDate: new Date(Date.now() + 3650 * day),
    extensions: [
      { name: "basicConstraints", cA: true, critical: true },
      { name: "keyUsage", digitalSignature: true, keyCertSign: true, critical: true },
      { name: "extKeyUsage", serverAuth: true },
      {
        name: "subjectAltName",
        altNames: hosts.map((host) => (isIP(host) ? { type: 7, ip: host } : { type: 2, value: host })),
      },
    ],
  });
  return { cert, key };
}
