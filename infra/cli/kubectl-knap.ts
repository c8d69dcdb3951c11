#!/usr/bin/env node
// kubectl finds a plugin by the name of its file. The help takes its own name from that too.
import "./main.ts";
