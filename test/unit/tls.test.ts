import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { connect, createServer } from "node:tls";
import { expect, onTestFinished, test } from "vitest";
import { selfSignedCertificate } from "../../infra/platform/tls.ts";

test("a client that trusts the certificate accepts the names in it and no other", async () => {
  const { cert, key } = await selfSignedCertificate(["127.0.0.1", "admission.test"]);
  const server = createServer({ cert, key }, (socket) => socket.end()).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  const handshake = (servername?: string) =>
    once(connect({ host: "127.0.0.1", port, ca: cert, servername }).resume(), "close");

  await handshake();
  await handshake("admission.test");
  await expect(handshake("other.test")).rejects.toThrow("does not match");
});

test("it takes IPv6 addresses, tolerates a slow clock and lasts for years", async () => {
  const certificate = new X509Certificate((await selfSignedCertificate(["fd00::1"])).cert);
  const hour = 3_600_000;
  expect(certificate.checkIP("fd00::1")).toBe("fd00::1");
  expect(Date.parse(certificate.validFrom)).toBeLessThan(Date.now() - hour);
  expect(Date.parse(certificate.validTo)).toBeGreaterThan(Date.now() + 5 * 365 * 24 * hour);
});

test("it needs a host", async () => {
  await expect(selfSignedCertificate([])).rejects.toThrow("at least one host");
});
