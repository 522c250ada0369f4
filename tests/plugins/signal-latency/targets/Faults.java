// SPDX-License-Identifier: BSD-2-Clause

/** Loads a library, then follows a null reference until the file in its last argument exists. */
public class Faults {
	static int[] nothing;

	public static void main(String[] args) throws InterruptedException {
		System.load(args[0]);
		System.out.println("loaded");
		while (!new java.io.File(args[1]).exists()) {
			try {
				System.exit(1 + nothing.length);
			} catch (NullPointerException expected) {
				Thread.sleep(1);
			}
		}
	}
}
