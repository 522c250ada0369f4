// SPDX-License-Identifier: BSD-2-Clause
// A statsd backend that keeps, in a JSON file, each counter's total and each gauge's last value.
const fs = require('fs');

exports.init = (startTime, config, events) => {
  const totals = {};

  events.on('flush', (time, metrics) => {
    for (const [name, value] of Object.entries(metrics.counters))
      totals[name] = (totals[name] || 0) + value;
    fs.writeFileSync(`${config.totals}.new`, JSON.stringify({ ...totals, ...metrics.gauges }));
    fs.renameSync(`${config.totals}.new`, config.totals);
  });
  return true;
};
