// Loaded into every Node process. It records the results of Jest, Mocha, Vitest or node:test if one of them starts.
"use strict";
const { AsyncResource } = require("async_hooks");
const { openSync, realpathSync, readFileSync, writeSync } = require("fs");
const Module = require("module");
const path = require("path");
const { isMainThread } = require("worker_threads");

const { stringify } = JSON;
const runsAll = process.env.LEDGERD_MODE === "complete";
let claimedBy, descriptor, workspace;

// From here on, other runners in this process or below it are the tests' own.
function claim(runner, kind = "jsonl") {
  if (claimedBy) return false;
  claimedBy = runner;
  const env = process.env;
  const folder = env.LEDGERD_REPORTING || __dirname;
  workspace = readFileSync(`${folder}/results/workspace`, "utf8").slice(0, -1);
  descriptor = openSync(`${folder}/results/${runner}.${process.pid}.${kind}`, "a");
  const without = (list, hook) => (list || "").split(":").filter((each) => each !== hook).join(":");
  const left = {
    PATH: without(env.PATH, `${folder}/bin`),
    PYTHONPATH: without(env.PYTHONPATH, `${folder}/python`),
    NODE_OPTIONS: (env.NODE_OPTIONS || "").replace(`--require "${folder}/preload.cjs"`, "").trim(),
    LEDGERD_REPORTING: "",
    LEDGERD_MODE: "",
    LEDGERD_SHIM: "",
  };
  for (const [name, value] of Object.entries(left)) {
    if (value) env[name] = value;
    else delete env[name];
  }
  return true;
}

function record(status, file, titles = []) {
  const parts = [file && path.relative(workspace, path.resolve(workspace, file)), titles.join(" > ")];
  writeSync(descriptor, stringify([status, parts.filter(Boolean).join("::")]) + "\n");
}

// Jest: one more reporter, beside those that are configured.

class JestReporter {
  onTestResult(test, result) {
    if (result.testExecError) record("failed", test.path);
    for (const each of result.testResults) {
      const hasResult = each.status === "failed" || (each.status === "passed" && !each.failing);
      record(hasResult ? each.status : "skipped", test.path, [...each.ancestorTitles, each.title]);
    }
  }
}

function adaptJest(jestConfig) {
  const withReporter = (configs) => {
    const { reporters, bail } = configs.globalConfig;
    const all = [...(reporters || [["default", {}]]), [__filename, {}]];
    const globalConfig = Object.freeze({ ...configs.globalConfig, reporters: all, bail: runsAll ? 0 : bail });
    return { ...configs, globalConfig };
  };
  const readConfigs = (...args) => {
    const isOutermost = claim("jest");
    const configs = jestConfig.readConfigs(...args);
    if (!isOutermost) return configs;
    return configs.then ? configs.then(withReporter) : withReporter(configs);
  };
  return Object.create(jestConfig, { readConfigs: { value: readConfigs, enumerable: true } });
}

// Mocha has one reporter at a time, so this listens to its runner.

const adaptedMochas = new WeakSet();

function adaptMocha(Mocha) {
  if (adaptedMochas.has(Mocha)) return;
  adaptedMochas.add(Mocha);
  let outermost, runner;
  const isOutermost = (mocha) => (claim("mocha") ? (outermost = mocha) : outermost) === mocha;

  for (const name of ["loadFiles", "loadFilesAsync"]) {
    const load = Mocha.prototype[name];
    if (!load) continue;
    Mocha.prototype[name] = function (...args) {
      const hasCallback = name === "loadFiles" && args[0];
      if (!isOutermost(this) || !runsAll || hasCallback) return load.apply(this, args);
      // One at a time, so that a file which cannot be loaded is one failure.
      const files = this.files;
      const loadOne = (file) => ((this.files = [file]), load.apply(this, args));
      const fail = (file, error) => {
        const test = new Mocha.Test("(loading)", () => { throw error; });
        this.suite.addTest(Object.assign(test, { file }));
      };
      if (name === "loadFilesAsync") {
        const chain = (before, file) => before.then(() => loadOne(file)).catch((error) => fail(file, error));
        return files.reduce(chain, Promise.resolve()).then(() => { this.files = files; });
      }
      for (const file of files) {
        try { loadOne(file); } catch (error) { fail(file, error); }
      }
      this.files = files;
    };
  }

  const run = Mocha.prototype.run;
  Mocha.prototype.run = function (...args) {
    if (isOutermost(this) && runsAll) this.options.bail = false;
    return run.apply(this, args);
  };

  const statuses = new Map([["test", "started"], ["pass", "passed"], ["fail", "failed"], ["pending", "skipped"]]);
  const goOn = (suite) => { suite._bail = false; suite.suites.forEach(goOn); };
  const emit = Mocha.Runner.prototype.emit;
  Mocha.Runner.prototype.emit = function (event, test) {
    if (event === "start" && !runner && outermost && this.suite === outermost.suite) {
      runner = this;
      if (runsAll) goOn(this.suite);
    }
    if (this === runner && statuses.has(event)) {
      record(statuses.get(event), test.file, test.titlePath ? test.titlePath() : [test.fullTitle()]);
    }
    return emit.apply(this, arguments);
  };
}

function watchModules() {
  const load = Module._load;
  Module._load = function (request) {
    const exported = load.apply(this, arguments);
    if (claimedBy) return exported;
    if (request === "jest-config" && exported.readConfigs) return adaptJest(exported);
    if (/mocha(\.c?js)?$/.test(request) && exported && exported.Runner && exported.prototype) adaptMocha(exported);
    return exported;
  };
}

// Vitest is made of ES modules, which cannot be changed from here. It gets a reporter on its command line.

class VitestReporter {
  onInit(vitest) {
    this.vitest = vitest;
    for (const each of [vitest, ...(vitest.projects || [])]) each.config.bail = 0;
  }

  onTestRunEnd() {
    const visit = (task, file, titles) => {
      const state = task.result && task.result.state;
      if (!task.tasks) {
        record(state === "fail" ? "failed" : state === "pass" && !task.fails ? "passed" : "skipped", file, titles);
        return;
      }
      if (state === "fail" && (task.result.errors || []).length) record("failed", file, titles);
      for (const each of task.tasks) visit(each, file, [...titles, each.name]);
    };
    for (const file of this.vitest.state.getFiles()) visit(file, file.filepath, []);
  }

  onFinished() {
    this.onTestRunEnd(); // Its name before version 3.
  }
}

function adaptVitest() {
  const args = process.argv.slice(2);
  const has = (...flags) => args.some((each) => flags.includes(each.split("=")[0]));
  if (has("--version", "-v", "--help", "-h") || ["bench", "init"].includes(args[0])) return;
  // A reporter on the command line displaces those that are configured, which would change the output.
  claim("vitest", runsAll ? "jsonl" : "unwatched");
  if (!runsAll || args[0] === "list") return;
  globalThis[Symbol.for("ledgerd.vitest")] = VitestReporter;
  const added = [`--reporter=${__dirname}/vitest-reporter.mjs`];
  if (!has("--reporter")) added.push("--reporter=default");
  if (!has("--run", "run")) added.push("--run");
  process.argv.splice(args.includes("--") ? process.argv.indexOf("--") : process.argv.length, 0, ...added);
}

// node:test. Adding a reporter would clash with the command's own, and is refused by Node 18 in NODE_OPTIONS. Its tests
// are AsyncResources, so the first to run leads to all the others.

function watchNodeTest() {
  const isChild = Boolean(process.env.NODE_TEST_CONTEXT) && claim("node");
  const script = process.execArgv.includes("--test") ? undefined : process.argv[1];
  let root, hasFailed;
  const visit = (test, parents) => {
    const titles = [...parents, test.name];
    const isSkipped = test.skipped || test.isTodo || test.filtered || test.expectFailure;
    const status = isSkipped ? "skipped" : test.passed ? "passed" : test.endTime ? "failed" : "started";
    hasFailed = hasFailed || status === "failed";
    const file = script || (test.loc || {}).file;
    if (test.constructor.name !== "Suite" || status === "failed") record(status, file, titles);
    for (const each of test.subtests) visit(each, titles);
  };
  const report = (code) => {
    for (const each of root ? root.subtests : []) visit(each, []);
    if (code && !hasFailed && script) record("failed", script);
  };
  if (isChild) process.on("exit", report);

  const name = "runInAsyncScope";
  const original = Object.getOwnPropertyDescriptor(AsyncResource.prototype, name);
  // A getter, since a wrapper would show in stack traces.
  Object.defineProperty(AsyncResource.prototype, name, {
    configurable: true,
    set(value) {
      Object.defineProperty(this, name, { ...original, value });
    },
    get() {
      if (["Test", "ItTest", "Suite"].includes(this.constructor.name) && this.parent && Array.isArray(this.subtests)) {
        Object.defineProperty(AsyncResource.prototype, name, original);
        for (root = this; root.parent; ) root = root.parent;
        if (claim("node")) process.on("exit", report);
      }
      return original.value;
    },
  });
}

function isVitest(script) {
  try {
    return /\/vitest\/(vitest\.mjs|dist\/cli(-wrapper)?\.m?js)$/.test(realpathSync(script));
  } catch {
    return false;
  }
}

module.exports = JestReporter;

if (process.env.LEDGERD_REPORTING && isMainThread) {
  if (isVitest(process.argv[1])) {
    adaptVitest();
  } else {
    watchModules();
    watchNodeTest();
  }
}
