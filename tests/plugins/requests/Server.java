// SPDX-License-Identifier: BSD-2-Clause
import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;

/** Answers GET /MILLISECONDS after that delay, from a thread pool. */
public class Server {
	public static void main(String[] arguments) throws Exception {
		HttpServer server = HttpServer.create(
			new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])), 16);

		server.createContext("/", exchange -> {
			LockSupport.parkNanos(
				1_000_000 * Long.parseLong(exchange.getRequestURI().getPath().substring(1)));
			exchange.sendResponseHeaders(200, 5);
			exchange.getResponseBody().write("done.".getBytes());
			exchange.close();
		});
		server.setExecutor(Executors.newFixedThreadPool(2));
		server.start();
	}
}
