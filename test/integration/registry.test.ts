import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { HttpImageRegistry } from "../../infra/registry/registry.ts";
import { parseImageReference } from "../../shared/util/text/image.ts";
import { describeIfFound } from "../support/programs.ts";
import { account, findRegistry, identityToken, mediaTypes, startRegistry } from "../support/registry.ts";

const wrong = { ...account, password: "wrong" };

describeIfFound("tags at a real registry", findRegistry(), (program) => {
  describe.each(["none", "basic", "token"])("with authentication %s", (auth) => {
    let registry: Awaited<ReturnType<typeof startRegistry>>;
    let digest: string;
    const resolve = (name, credentials = [account], options = {}) =>
      new HttpImageRegistry(options).digestOf(parseImageReference(`${registry.host}/${name}`), credentials, 60_000);

    beforeAll(async () => {
      registry = await startRegistry(program, auth);
      digest = await registry.push("team/app", "latest");
    });
    afterAll(() => registry?.stop());

    test("no tag means latest", async () => {
      expect(await resolve("team/app")).toBe(digest);
    });

    test.each(["docker", "oci"])("a tag is followed from an image to a list (%s)", async (format) => {
      const image = await registry.push("team/app", format, mediaTypes[format]);
      expect(await resolve(`team/app:${format}`)).toBe(image);
      const list = await registry.pushList("team/app", format, mediaTypes[format]);
      expect(await resolve(`team/app:${format}`)).toBe(list);
    });

    test.each(["team/app:v9", "team/other:v1"])("%s is missing", async (name) => {
      await expect(resolve(name)).rejects.toMatchObject({ kind: "missing", message: expect.stringContaining(name) });
    });

    if (auth === "none") {
      test("no credential is needed", async () => {
        expect(await resolve("team/app", [])).toBe(digest);
      });
      return;
    }

    test.each([
      [[], "add a pull secret"],
      [[wrong], "turned down the credentials"],
    ])("%j is denied", async (credentials, advice) => {
      const denial = { kind: "denied", message: expect.stringContaining(advice) };
      await expect(resolve("team/app", credentials)).rejects.toMatchObject(denial);
    });

    test("a wrong credential does not hide the next, or the ambient one", async () => {
      expect(await resolve("team/app", [wrong, account])).toBe(digest);
      expect(await resolve("team/app", [wrong], { ambientCredential: async () => account })).toBe(digest);
    });

    if (auth === "basic") return;

    test("a public image needs no credential, and survives a wrong one", async () => {
      const open = await registry.push("public/app", "v1");
      expect(await resolve("public/app:v1", [])).toBe(open);
      expect(await resolve("public/app:v1", [wrong])).toBe(open);
    });

    test("an identity token is exchanged, and a registry token sent as it is", async () => {
      expect(await resolve("team/app", [{ identityToken: "stale" }, { identityToken }])).toBe(digest);
      expect(await resolve("team/app", [{ registryToken: registry.tokenFor("team/app") }])).toBe(digest);
    });
  });
});
