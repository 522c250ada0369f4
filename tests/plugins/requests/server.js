// SPDX-License-Identifier: BSD-2-Clause
// Answers GET /MILLISECONDS after that delay.
require('http')
	.createServer((request, response) =>
		setTimeout(() => response.end('done.'), Number(request.url.slice(1))))
	.listen(Number(process.argv[2]), '127.0.0.1');
