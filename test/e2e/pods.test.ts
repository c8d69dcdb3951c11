// What Knative's sidecar promises an application, on a real kubelet. The applications exit at once on SIGTERM.
import { spawn } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { ASK_H2C, RELAY } from "../../functions/revision/helper-script.ts";
import { describeForRelay } from "../../functions/revision/probe-relay.ts";
import { listen } from "../../infra/platform/http/json-server.ts";
import { currentReadiness } from "../../shared/api/conditions.ts";
import { openTunnel } from "./clients.ts";
import { installKnap, runKnap } from "./knap.ts";
import { describeWithNode, type NodeCluster, startNodeCluster } from "./node-cluster.ts";

const NAMESPACE = "strict";
/** Far beyond any test's own timeout, so a test that waits one out fails. */
const LONG = 600;
/** Beyond the time that a test waits for anything. */
const PERIOD = 110;
const until = (check) => vi.waitFor(check, { timeout: 100_000, interval: 1000 });

/** The answer to /?MS begins at once, and ends after that time. */
const SLOW = `(q, s) => { s.write(os.hostname()); setTimeout(() => s.end(" done"), Number(q.url.split("?")[1] ?? 0)) }`;
const SERVER = `http.createServer({ keepAliveTimeout: 0 }, ${SLOW}).listen(8080)`;
const LATE_SERVER = `setTimeout(() => ${SERVER}, 4000)`;
const H2C = { ports: [{ name: "h2c", containerPort: 8080 }] };

const node = (script, more = {}) => ({
  image: "dev.local/node:1",
  command: ["node", "-e", `process.on("SIGTERM", () => process.exit()); ${script}`],
  ...more,
});
const shell = (script, more = {}) => ({
  image: "dev.local/hello:1",
  command: ["/busybox", "sh", "-c", `trap exit TERM; ${script} & wait`],
  ...more,
});
const command = (...words) => ({ exec: { command: words }, periodSeconds: 1, timeoutSeconds: 30 });

const RESTRICTED = {
  resources: { requests: { cpu: "10m", memory: "32Mi" }, limits: { cpu: "1", memory: "256Mi" } },
  securityContext: {
    allowPrivilegeEscalation: false,
    capabilities: { drop: ["ALL"] },
    runAsNonRoot: true,
    seccompProfile: { type: "RuntimeDefault" },
  },
};

await describeWithNode("pods on a real node", (programs) => {
  let cluster: NodeCluster;
  let socketPath: string;
  let kubeletGrownUp: Promise<void>;

  beforeAll(async () => {
    cluster = await startNodeCluster(programs);
    // A kubelet that is younger than a probe's period puts its first run off by a random part of that.
    kubeletGrownUp = sleep(PERIOD * 1000, undefined, { ref: false });
    await installKnap(cluster);
    await cluster.configure("config-autoscaler", { "scale-to-zero-grace-period": "2s" });
    await cluster.configure("config-features", { "autodetect-http2": "enabled", "multi-container-probing": "enabled" });
    await kubectl(`create namespace ${NAMESPACE}`);
    await kubectl(`label namespace ${NAMESPACE} pod-security.kubernetes.io/enforce=restricted`);
    await kubectl("create quota all --hard=requests.cpu=2,requests.memory=4Gi,limits.cpu=60,limits.memory=20Gi");
    await runKnap(cluster);
    socketPath = await openTunnel(cluster);
  });
  afterAll(() => cluster?.stop());

  const kubectl = (command, input?) => cluster.kubectl(`-n ${NAMESPACE} ${command}`, input);
  const get = async (what) => JSON.parse(await kubectl(`get ${what} -o json`));
  const podsOf = async (name) => (await get(`pods -l serving.knative.dev/service=${name}`)).items;
  const untilGone = (pod) => kubectl(`wait --for=delete pod/${pod} --timeout=100s`);

  function apply(name, containers, { scaling = { "min-scale": "1" }, timeoutSeconds = LONG } = {}) {
    const annotations = Object.fromEntries(
      Object.entries(scaling).map(([key, value]) => [`autoscaling.knative.dev/${key}`, value]),
    );
    const spec = { timeoutSeconds, containers: [containers].flat().map((each) => ({ ...RESTRICTED, ...each })) };
    const service = { apiVersion: "serving.knative.dev/v1", kind: "Service", metadata: { name } };
    return kubectl("apply -f -", { ...service, spec: { template: { metadata: { annotations }, spec } } });
  }

  /** Gives its pod. */
  async function deploy(name, containers, options?) {
    await apply(name, containers, options);
    await kubectl(`wait --for=condition=Ready ksvc/${name} --timeout=100s`);
    return (await podsOf(name))[0]?.metadata.name;
  }

  /** Resolves once the application has begun to answer. */
  async function begin(name, ms = 0) {
    const headers = { host: `${name}.${NAMESPACE}.example.com` };
    const [response] = await once(http.get({ socketPath, agent: false, path: `/?${ms}`, headers }), "response");
    expect(response.statusCode).toBe(200);
    return { body: text(response) };
  }
  const ask = async (name) => (await begin(name)).body;

  async function expectGoneQuietly(pod) {
    await untilGone(pod);
    expect((await get(`events --field-selector involvedObject.name=${pod},reason=FailedPreStopHook`)).items).toEqual(
      [],
    );
  }

  describe.concurrent("a pod that goes", () => {
    const evict = (name) =>
      kubectl(`create --raw /api/v1/namespaces/${NAMESPACE}/pods/${name}/eviction -f -`, {
        apiVersion: "policy/v1",
        kind: "Eviction",
        metadata: { name },
      });

    test.for([
      ["deleted", (pod) => kubectl(`delete pod ${pod} --wait=false`)],
      ["evicted", evict],
      ["restarted", () => kubectl("rollout restart deployment restarted-00001-deployment")],
    ])("finishes a long request when it is %s", async ([name, remove]) => {
      const pod = await deploy(name, node(SERVER));
      const { body } = await begin(name, 20_000);
      await remove(pod);
      expect(await body).toBe(`${pod} done`);
      await expectGoneQuietly(pod);
    });

    test("keeps its other containers until then too", async () => {
      const front = `http.createServer((q, s) => { s.write("begun "); setTimeout(() => http.get("http://127.0.0.1:9000", (r) => r.pipe(s)), 12000) }).listen(8080)`;
      const back = shell("/busybox httpd -f -p 127.0.0.1:9000 -h /www", {
        readinessProbe: { httpGet: { port: 9000, scheme: "http" } },
        livenessProbe: { exec: { command: ["/busybox", "true"] }, timeoutSeconds: 30 },
      });
      const pod = await deploy("several", [
        node(front, { ports: [{ containerPort: 8080 }] }),
        back,
        shell("/busybox sleep 999"),
      ]);
      const { body } = await begin("several");
      await kubectl(`delete pod ${pod} --wait=false`);
      expect(await body).toBe("begun hello 1\n");
      await expectGoneQuietly(pod);
    });

    test("does not wait for its timeout if it is idle", async () => {
      const pod = await deploy("idle", { image: "dev.local/hello:1" });
      await ask("idle");
      await kubectl(`delete pod ${pod} --wait=false`);
      await expectGoneQuietly(pod);
    });

    /** A client other than knap, whose connection stays open. */
    const HOLDING = `${SERVER}.on("listening", () => net.connect(8080).on("error", () => {})).headersTimeout = 0`;

    test("waits for a stranger's connection no longer than its timeout", async () => {
      const pod = await deploy("overdue", node(HOLDING), { timeoutSeconds: 5 });
      await kubectl(`delete pod ${pod} --wait=false`);
      await expectGoneQuietly(pod);
    });

    test("or until it is released", async () => {
      const pod = await deploy("released", node(HOLDING));
      const { metadata, status } = await get(`pod ${pod}`);
      const release = (uid) =>
        cluster.run(["curl", "-sm", "30", "-w", "%{http_code}", `http://${status.podIP}:8022/release/${uid}`]);
      expect(await release("another")).toBe("404");
      await Promise.all([kubectl(`delete pod ${pod} --wait=false`), release(metadata.uid)]);
      await expectGoneQuietly(pod);
    });
  });

  describe.concurrent("probes", () => {
    const h2cServer = (status) => `http2.createServer((q, s) => s.writeHead(${status}).end("h2c")).listen(8080)`;

    test.for([
      ["no-port", shell("/busybox sleep 999", { readinessProbe: command("/busybox", "true") })],
      ["other-port", shell("/busybox httpd -f -p 9000 -h /www", { readinessProbe: { httpGet: { port: 9000 } } })],
    ])("a pod that passes its probe is not ready while its port is closed: %s", async ([name, container]) => {
      await apply(name, container);
      await until(async () => {
        const statuses = (await podsOf(name))[0].status.containerStatuses;
        expect(Object.fromEntries(statuses.map(({ name, ready }) => [name, ready]))).toEqual({
          "user-container": true,
          "knap-helper": false,
        });
        const { status, message } = currentReadiness(await get(`revision ${name}-00001`));
        expect([status, message]).toEqual(["Unknown", expect.stringMatching(/The application runs.*refused/)]);
      });
    });

    test("a server that speaks only h2c is probed in it", async () => {
      await deploy("h2c", node(h2cServer(200), { ...H2C, readinessProbe: { httpGet: { path: "/up" } } }));
      expect(await ask("h2c")).toBe("h2c");
    });

    test("and is not ready if it answers 500", async () => {
      const counting = `let n = 0; http2.createServer((q, s) => { console.log("probe", ++n); s.writeHead(500).end() }).listen(8080)`;
      await apply("h2c-failing", node(counting, { ...H2C, readinessProbe: { httpGet: {} } }));
      await until(async () =>
        expect(await kubectl("logs deployment/h2c-failing-00001-deployment")).toContain("probe 4"),
      );
      expect(currentReadiness(await get("ksvc h2c-failing"))?.status).not.toBe("True");
    });

    test("a failed liveness probe restarts its container, whatever connections it has", async () => {
      const hung = "net.createServer(() => {}).listen(8080, () => net.connect(8080))";
      await apply(
        "hung",
        node(hung, { livenessProbe: { httpGet: {}, initialDelaySeconds: 5, periodSeconds: 1, failureThreshold: 1 } }),
      );
      await until(async () => {
        const statuses = (await podsOf("hung"))[0].status.containerStatuses;
        const restarted = statuses.filter(({ restartCount }) => restartCount > 0).map(({ name }) => name);
        expect(restarted).toEqual(["user-container"]);
      });
    });
  });

  describe.concurrent("probes with a long period", () => {
    // In a hook, so that the wait is not taken from a test's own time.
    beforeAll(() => kubeletGrownUp);

    const connects = ["node", "-e", "net.connect(8080, () => process.exit())"];
    const alive = { tcpSocket: {}, initialDelaySeconds: LONG };
    test.for([
      ["http", { readinessProbe: { httpGet: { scheme: "http", host: "localhost" }, periodSeconds: PERIOD } }],
      [
        "live",
        { readinessProbe: { httpGet: {}, periodSeconds: PERIOD, initialDelaySeconds: 2 }, livenessProbe: alive },
      ],
      ["exec", { readinessProbe: { ...command(...connects), periodSeconds: PERIOD } }],
      ["startup", { startupProbe: { tcpSocket: {}, periodSeconds: PERIOD, failureThreshold: 1 } }],
    ])("neither a deploy nor a cold start waits out a period: %s", async ([name, probes]) => {
      await deploy(name, node(LATE_SERVER, probes), { scaling: { window: "6s" } });
      await until(async () => expect(await podsOf(name)).toEqual([]));
      expect(await ask(name)).toMatch(/ done$/);
      await until(async () =>
        expect((await get(`revision ${name}-00001`)).status.conditions).not.toContainEqual(
          expect.objectContaining({ type: "ActivationSucceeded" }),
        ),
      );
    });
  });

  describe("the helper's own probe", () => {
    async function relays(server, httpGet = {}) {
      const port = await listen(server, 0, "127.0.0.1");
      const httpHeaders = [{ name: "Host", value: "app" }, ...(httpGet.httpHeaders ?? [])];
      const probe = describeForRelay({ httpGet: { ...httpGet, port, httpHeaders }, timeoutSeconds: 30 }, true);
      const env = { PATH: `${cluster.directory}/busybox/bin`, ASK_H2C, probe };
      const [code] = await once(spawn("/bin/busybox", ["sh", "-fc", RELAY], { env, stdio: "ignore" }), "exit");
      server.close();
      return code === 0;
    }

    test.for([200, 201, 204, 302, 399, 400, 401, 404, 500, 503])("judges the status %i in h2c", async (status) => {
      const server = http2.createServer((_request, response) => {
        response.writeEarlyHints({ link: "</a>; rel=preload" });
        response.writeHead(status).end();
      });
      expect(await relays(server)).toBe(status < 400);
    });

    test.for([200, 500])("falls back to HTTP/1, and follows a redirect to %i", async (status) => {
      const server = http.createServer(({ url }, response) =>
        response.writeHead(url === "/" ? 302 : status, { location: "/next" }).end(),
      );
      expect(await relays(server)).toBe(status === 200);
    });

    test("names its host once", async () => {
      const hosts = [];
      const server = http.createServer(({ headersDistinct }, response) =>
        response.end(void hosts.push(headersDistinct.host)),
      );
      expect([await relays(server), hosts]).toEqual([true, [["app"]]]);
    });

    test.for([http, http2])("sends a path and a header as they are", async (protocol) => {
      const [path, value] = ["/*?a=$(echo)&b=%41'", `"$PATH" \`echo\` %s \\n * ${"x".repeat(300)}`];
      const heard = [];
      const server = protocol.createServer(({ url, headers }, response) =>
        response.end(void heard.push([url, headers.a])),
      );
      expect(await relays(server, { path, httpHeaders: [{ name: "A", value }] })).toBe(true);
      expect(heard).toEqual([[path, value]]);
    });
  });
});
